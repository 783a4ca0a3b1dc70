"""A deployed client that holds a folder of recordings."""

import csv
import logging
import shutil

import numpy as np
import pytest
from test_deployment import GUESSING, NAMES, Network, weights_of, write_config

import fed_ecg
from fed_ecg.errors import FedEcgError
from fed_ecg.federation.deployment import polling, transport, watching
from fed_ecg.federation.deployment.client import DeployedClient
from fed_ecg.federation.deployment.folders import set_up
from fed_ecg.federation.deployment.server_app import coordinator_of
from fed_ecg.federation.deployment.status import describe, read_status
from fed_ecg.federation.deployment.transport import Patience
from fed_ecg.federation.deployment.watching import FilesChanged, Watch
from fed_ecg.federation.triage import write_review_next
from fed_ecg.recordings.synthetic import write_synthetic_patient

LENIENT = {"guard": {"anchor": 0.0, "tolerance": 10.0}, "rounds": {"limit": 2}}


def add_recording(record, seed, labelled=True):
    write_synthetic_patient(record, seed, 40)
    if not labelled:
        record.with_suffix(".atr").unlink()


def network_of_sites(folder, monkeypatch, size=3, **changes):
    """Return connected clients that stay, each with one labelled recording and one unlabelled."""
    monkeypatch.setattr(transport, "IDLE_SECONDS", 0.001)
    monkeypatch.setattr(polling, "SHORTEST_PAUSE", 0.001)
    for seed, name in enumerate(NAMES):
        add_recording(folder / "data" / name / "first", seed)
        add_recording(folder / "data" / name / "unread", 10 + seed, labelled=False)
    config = write_config(folder / "tiny.toml", **LENIENT | changes)
    network = Network(set_up(folder / "site", NAMES[:size], config=config), folder / "data")
    network.options = {name: {"stay": True} for name in NAMES}
    network.connect(*NAMES[:size])
    return network


@pytest.fixture
def sites(tmp_path, monkeypatch, caplog):
    caplog.set_level(logging.INFO, "fed_ecg")
    return lambda *size, **changes: network_of_sites(tmp_path, monkeypatch, *size, **changes)


def client_of(network, name, **options):
    return DeployedClient(network.bundle(name).path, network.records / name, **options)


def review_next(bundle):
    return list(csv.DictReader(bundle.review_next.read_text().splitlines()))


def label_as_strips(folder):
    (folder / "first.atr").unlink()
    (folder / "REFERENCE.csv").write_text("first,N\n")


def test_a_site_without_labels_gets_the_shared_model_and_what_to_review(sites, caplog):
    network = sites()
    (network.records / "p2/first.atr").unlink()
    network.serve()
    shared = weights_of(network.folder.shared)
    assert np.array_equal(weights_of(network.bundle("p2").model), shared)
    assert not np.array_equal(weights_of(network.bundle("p0").model), shared)
    assert not np.array_equal(weights_of(network.folder.public), shared)
    rows = review_next(network.bundle("p2"))
    assert {row["recording"] for row in rows} == set(map(str, network.records.glob("p2/*.hea")))
    assert float(rows[0]["doubt"]) >= float(rows[1]["doubt"]) > 0
    assert f"Most worth reviewing next: {rows[0]['recording']}" in caplog.text


def test_a_spreadsheet_takes_no_name_for_a_formula(sites, tmp_path):
    network = sites()
    cohort, model = client_of(network, "p0").cohort, network.serve().strategy.public
    cohort.unlabelled[0].name = "=1+1"
    write_review_next(tmp_path / "next.csv", model, cohort)
    assert (tmp_path / "next.csv").read_text().splitlines()[1].startswith("./=1+1,")


def test_labels_that_the_config_cannot_use_are_named_on_both_sides(sites, caplog):
    network = sites()
    for name in NAMES[:3]:
        label_as_strips(network.records / name)
    network.serve()
    assert "`--config sites` learns from findings" in caplog.text
    assert "no member has a label that config tiny can learn from" in describe(network.folder)
    assert len(read_status(network.folder)["rounds"]) == 1
    assert fed_ecg.load_model(network.bundle("p0").model).version.endswith("version 0")
    assert len(review_next(network.bundle("p0"))) == 2


def test_strips_move_the_rhythm_network_and_leave_the_classifier(sites):
    packaged = fed_ecg.load_model()
    network = sites(
        architecture=packaged.architecture.model_dump(),
        pretraining={"model": "packaged"},
        rhythms={"variations": 0, "remixes": 0, "rounds": {"steps": 1}},
    )
    for name in NAMES[:3]:
        label_as_strips(network.records / name)
    network.serve()
    shared = fed_ecg.load_model(network.folder.shared)
    np.testing.assert_equal(shared.classifier, packaged.classifier)
    assert any((x != packaged.weights[name]).any() for name, x in shared.rhythm.items())


def test_labels_that_need_the_public_model_count_once_it_has_come(sites):
    network = sites(**GUESSING)
    (network.records / "p0/first.atr").unlink()
    times = fed_ecg.analyze(network.records / "p0/first").beats.times[:20]
    rows = "".join(f"{time},N\n" for time in times)
    (network.records / "p0/first.labels.csv").write_text(f"time_s,class\n{rows}")
    network.serve()
    assert "1 labelled recordings" in fed_ecg.load_model(network.bundle("p0").model).trained_on


def test_a_withdrawn_recording_leaves_nothing_in_the_bundle(sites, monkeypatch):
    network = sites()
    network.serve()
    client = client_of(network, "p0")
    monkeypatch.setenv("FED_ECG_CACHE", str(client.bundle.cache))
    client.prepare()
    assert len(list(client.bundle.cache.glob("results/*"))) == 2
    for file in network.records.glob("p0/first.*"):
        file.unlink()
    client.prepare()
    assert list(client.bundle.cache.glob("results/*")) == [client.cohort.unlabelled[0].path]
    assert np.array_equal(weights_of(client.bundle.model), weights_of(network.folder.shared))


def test_a_bad_file_stops_a_first_start_but_no_client_that_stays(sites, caplog):
    network = sites()
    (broken := network.records / "p0/half.edf").write_bytes(b"0       half a header")
    with pytest.raises(FedEcgError, match=r"half\.edf"):
        client_of(network, "p0", stay=True).prepare()
    broken.rename(broken.with_suffix(".tmp"))
    network.serve()

    broken.with_suffix(".tmp").rename(broken)
    client = client_of(network, "p0", stay=True)
    client.prepare()
    add_recording(network.records / "p0/second", 20)
    client.prepare()
    assert len(client.cohort.taught) == 2
    assert caplog.text.count(f"Leaving out {broken}") == 1
    (network.records / "p0/REFERENCE.csv").write_text("first,")
    client.prepare()
    assert len(client.cohort.taught) == 2


def test_a_folder_takes_no_choice_of_labels(sites):
    with pytest.raises(FedEcgError, match="leave out --labels and --minutes"):
        client_of(sites(), "p0", minutes=5)


@pytest.mark.parametrize("source", ["p0", "p0/first"])
def test_a_change_is_noticed_once_and_only_when_it_is_over(sites, monkeypatch, source):
    monkeypatch.setattr(watching, "LOOK_SECONDS", 0)
    monkeypatch.setattr(watching, "MOST_BUSY", 1e9)
    network = sites()
    client = DeployedClient(network.bundle("p0").path, network.records / source)
    watch = Watch(client.holdings.stamp)
    (network.records / "p0/first.log").write_text("no recording")
    watch.look()
    watch.look()
    for other in ("p1", "p2"):
        shutil.copy(network.records / other / "first.atr", network.records / "p0")
        watch.look()
    with pytest.raises(FilesChanged):
        watch.look()
    watch.look()


def test_the_operators_reference_must_have_labels(sites):
    network = sites()
    own = network.records / "p3"
    coordinator_of(network.folder, Patience(), reference=own).serve(network)
    assert "no worse on p3" in describe(network.folder)
    (own / "first.atr").unlink()
    with pytest.raises(FedEcgError, match="can check no candidate"):
        coordinator_of(network.folder, Patience(), reference=own)
