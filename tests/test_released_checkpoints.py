"""A site and a bundle of release 0.1.0, without their keys, resume and give what they gave.

That release wrote released/deployment/: three clients of a small `demo`, whose server crashed as it
asked for the sum of round 2. It then resumed them as `network` does, with only p0's checkpoint, and
wrote gave.json. Never make these files again with newer code.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from test_deployment import NAMES, Network, weights_of, write_wrong_labels

import fed_ecg
from fed_ecg.federation.aggregation import flatten
from fed_ecg.federation.checkpoint import Checkpoint
from fed_ecg.federation.deployment.client import DeployedClient
from fed_ecg.federation.deployment.folders import ServerFolder, set_up
from fed_ecg.federation.deployment.server_app import starting_model
from fed_ecg.federation.deployment.status import describe
from fed_ecg.federation.deployment.transport import Patience, SecureTransport

RELEASED = Path(__file__).parent / "released" / "deployment"
PATIENT = RELEASED / "patient"
GAVE = json.loads((RELEASED / "gave.json").read_text())


@pytest.fixture
def network(tmp_path):
    folder, names = set_up(tmp_path / "site", NAMES[:3]).path, NAMES[:3]  # for its keys
    shutil.copytree(RELEASED / "site", folder, dirs_exist_ok=True)
    for name in names:
        shutil.copy(RELEASED / "bundle/config.toml", folder / "bundles" / name)
    shutil.copytree(RELEASED / "bundle", folder / "bundles/p0", dirs_exist_ok=True)
    network = Network(ServerFolder(folder), RELEASED)
    network.options = {name: {"recording": str(PATIENT)} for name in names}
    network.connect(*names)
    return network


def departure(model, gave):
    """Return by what share a model differs from what the release learnt, in every 200th weight."""
    learnt = (weights_of(model) - weights_of(RELEASED / "site/public.safetensors"))[::200]
    return np.linalg.norm(learnt - gave) / np.linalg.norm(gave)


def test_the_servers_checkpoint_opens_whole(network):
    assert describe(network.folder) == GAVE["status"]
    server = SecureTransport(network.folder, starting_model(network.folder, None, None), Patience())
    arrays = Checkpoint.read(RELEASED / "site/checkpoint.safetensors").arrays
    assert np.array_equal(flatten(server.strategy.shared), arrays["shared"])
    assert np.array_equal(flatten(server.strategy.previous), arrays["previous"])
    assert (server.strategy.round, server.unmasking) == (1, [2, NAMES[:3]])


def test_the_client_repeats_the_vector_that_it_sent(network):
    client = DeployedClient(network.bundle("p0").path, PATIENT)
    client.prepare()
    sent = Checkpoint.read(RELEASED / "bundle/checkpoint.safetensors").arrays["sent"]
    assert np.array_equal(client.contribute(2, np.empty(0)), sent)


def test_the_federation_ends_with_the_models_of_the_release(network):
    assert network.serve(timeout=60).strategy.ending() == GAVE["ending"]
    assert departure(network.folder.shared, GAVE["shared"]) < 0.05
    assert departure(network.bundle("p0").model, GAVE["p0"]) < 0.05
    assert fed_ecg.load_model(network.bundle("p0").model).trained_on == GAVE["trained_on"]


def test_guesses_from_unknown_labels_give_way_to_the_present_ones(network, tmp_path):
    labels = write_wrong_labels(tmp_path / "labels.csv", PATIENT)
    network.options["p0"]["labels"] = str(labels)
    network.connect("p0")
    network.serve(timeout=60)
    known = DeployedClient(network.bundle("p0").path, PATIENT, labels).cohort.classes
    guesses = Checkpoint.read(network.bundle("p0").checkpoint).arrays["guesses"]
    assert np.array_equal(guesses[known >= 0], known[known >= 0])


def test_a_model_from_unknown_labels_does_not_count_as_finished(network):
    client = DeployedClient(network.bundle("p0").path, PATIENT)
    shutil.copy(network.folder.public, client.bundle.model)
    client.prepare()
    assert not client.finished
    assert client.bundle.model.read_bytes() == network.folder.public.read_bytes()
