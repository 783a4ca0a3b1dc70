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
from test_deployment import NAMES, Network, weights_of

import fed_ecg
from fed_ecg.federation.aggregation import flatten
from fed_ecg.federation.checkpoint import Checkpoint
from fed_ecg.federation.deployment.client import DeployedClient
from fed_ecg.federation.deployment.folders import ServerFolder, set_up
from fed_ecg.federation.deployment.server_app import coordinator_of
from fed_ecg.federation.deployment.status import describe, read_status
from fed_ecg.federation.deployment.transport import Patience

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
    server = coordinator_of(network.folder, Patience())
    arrays = Checkpoint.read(RELEASED / "site/checkpoint.safetensors").arrays
    assert np.array_equal(flatten(server.strategy.shared), arrays["shared"])
    assert np.array_equal(flatten(server.strategy.previous), arrays["previous"])
    assert (server.strategy.round, server.journal.unmasking) == (1, [2, NAMES[:3]])


def test_the_client_repeats_the_vector_that_it_sent(network):
    client = DeployedClient(network.bundle("p0").path, PATIENT)
    client.prepare()
    sent = Checkpoint.read(RELEASED / "bundle/checkpoint.safetensors").arrays["sent"]
    assert np.array_equal(client.contribute(2, 1, np.empty(0)), sent)


def test_without_the_guard_it_ends_with_the_models_of_the_release(network):
    for config in network.folder.path.rglob("config.toml"):
        config.write_text(config.read_text() + "\n[guard]\nenabled = false\n")
    assert network.serve(timeout=60).strategy.ending() == GAVE["ending"]
    assert departure(network.folder.shared, GAVE["shared"]) < 0.05
    assert departure(network.bundle("p0").model, GAVE["p0"]) < 0.05
    assert fed_ecg.load_model(network.bundle("p0").model).trained_on == GAVE["trained_on"]


def test_its_cycle_is_judged_and_its_labels_are_no_news(network):
    network.serve(timeout=60)
    status = read_status(network.folder)
    (entry,) = status["versions"][1:] + status["refused"]
    assert (entry["rounds"], entry["members"]) == ([1, 3], NAMES[:3])
    assert status["served"] == NAMES[:3]
    enrolled = next(x for x in network.replies if x.metadata.src_node_id == 10)  # p0's first answer
    assert not enrolled.content["labels"]["are_new"]


def test_a_result_that_the_release_handed_out_becomes_version_1(network):
    path = network.folder.checkpoint
    saved = Checkpoint.read(path)
    (saved | Checkpoint({}, {"converged": True, "served": ["p0", "p1"]})).write(path)
    network.leave("p0")
    network.serve(timeout=60)
    shared = fed_ecg.load_model(network.folder.shared)
    assert np.array_equal(flatten(shared.part("base.")), saved.arrays["shared"])
    assert fed_ecg.load_model(network.bundle("p2").model).version == shared.version
    assert "Version 1 (in use)" in describe(network.folder)


def test_a_model_from_unknown_labels_does_not_count_as_finished(network):
    client = DeployedClient(network.bundle("p0").path, PATIENT)
    shutil.copy(network.folder.public, client.bundle.model)
    client.prepare()
    assert not client.finished
    assert client.bundle.model.read_bytes() == network.folder.public.read_bytes()
