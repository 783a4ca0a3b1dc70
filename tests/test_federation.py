"""What crosses between server and clients, and what a run does with it."""

import shutil
from dataclasses import replace

import numpy as np
import pytest
from cohorts import contents, small_config, write_patients
from flwr.app import Array, Error, Message

import fed_ecg
from fed_ecg.errors import FedEcgError
from fed_ecg.federation.simulation.local_engine import LocalGrid
from fed_ecg.federation.transport import unpack
from fed_ecg.recordings.annotated import read_annotated
from fed_ecg.recordings.annotations import write_annotations
from fed_ecg.training.cohort import Cohort


@pytest.fixture
def wire(monkeypatch):
    """Every (message, reply, the client's arrays afterwards) of a run. `tamper` may edit replies."""

    class Wire(list):
        def tamper(self, replies):
            return replies

        def of(self, kind):
            return [each for each in self if each[0].metadata.message_type == kind]

    seen, deliver = Wire(), LocalGrid.send_and_receive

    def tapped(grid, messages, timeout=None):
        replies = deliver(grid, messages)
        for message, reply in zip(messages, replies, strict=True):
            own = grid.contexts[message.metadata.dst_node_id].state.array_records.get("arrays")
            seen.append((message, reply, unpack(own)))
        return seen.tamper(replies) if messages[0].metadata.message_type == "train" else replies

    monkeypatch.setattr(LocalGrid, "send_and_receive", tapped)
    return seen


def run(folder, base="default", clients=None, **changes):
    return fed_ecg.run(small_config(folder, base, **changes), clients=clients, out=folder / "out")


def model(folder, name):
    return fed_ecg.load_model(folder / "out" / "models" / f"{name}.safetensors")


def same(first, second):
    return first.keys() == second.keys() and all(np.array_equal(first[k], second[k]) for k in first)


@pytest.mark.parametrize("base", ["default", "patent"])
def test_a_training_reply_holds_the_base_and_two_numbers_only(tmp_path, wire, base):
    run(tmp_path, base)
    shapes = {name: x.shape for name, x in model(tmp_path, "public").part("base.").items()}
    assert len(wire.of("train")) == 9
    for _, reply, _ in wire.of("train"):
        assert set(reply.content) == {"weights", "report"}
        assert {name: x.shape for name, x in unpack(reply.content["weights"]).items()} == shapes
        assert set(reply.content["report"]) <= {"evidence", "difference"}
        assert all(np.size(value) == 1 for value in reply.content["report"].values())


def test_the_public_head_is_sent_once(tmp_path, wire):
    run(tmp_path)
    with_head = [
        message.metadata.dst_node_id
        for message, _, _ in wire
        if any("head" in name for record in message.content.values() for name in record)
    ]
    assert len(with_head) == len(set(with_head)) == 3


@pytest.mark.parametrize("base", ["default", "patent"])
def test_heads_are_bit_identical_over_the_frozen_rounds(tmp_path, wire, base):
    metrics = run(tmp_path, base)
    public = model(tmp_path, "public")
    for index, name in enumerate(metrics["patients"]):
        rounds = [public.with_weights(own) for _, _, own in wire.of("train")[index::3]]
        final = model(tmp_path, name)
        frozen = final if base == "patent" else public  # patent trains its head first, default last
        assert all(same(each.part("head."), frozen.part("head.")) for each in rounds)
        assert not same(rounds[1].part("base."), rounds[2].part("base."))
        assert not same(final.part("head."), public.part("head."))


@pytest.mark.parametrize("base", ["default", "patent"])
def test_the_next_round_gets_the_weighted_mean_of_the_uploads(tmp_path, wire, base):
    run(tmp_path, base, rounds={"server_rate": 1}, guard={"enabled": False})
    first, sent = wire.of("train")[:3], unpack(wire.of("train")[3][0].content["aggregate"])
    beats = [reply.content["report"]["evidence"][0] for _, reply, _ in first]
    assert len(set(beats)) > 1
    for name, array in sent.items():
        uploads = [reply.content["weights"][name].numpy() for _, reply, _ in first]
        np.testing.assert_allclose(array, np.average(uploads, axis=0, weights=beats), atol=1e-6)


def test_a_client_makes_its_cohort_once_for_all_rounds(tmp_path, monkeypatch):
    made, make = [], Cohort.of_patient
    monkeypatch.setattr(Cohort, "of_patient", lambda *x: made.append(x[1].guide) or make(*x))
    run(tmp_path)
    assert len(list(filter(None, made))) == 3


def test_the_threshold_stops_the_rounds_when_every_client_is_below_it(tmp_path):
    metrics = run(tmp_path, "patent", rounds={"limit": 30, "threshold": 0.005, "decay": 0.6})
    largest = [max(each["differences"].values()) for each in metrics["rounds"][1:]]
    assert metrics["stopped_by"] == "threshold"
    assert largest[-1] < 0.005 <= min(largest[:-1])


def test_the_cap_stops_the_rounds_otherwise(tmp_path):
    metrics = run(tmp_path, rounds={"threshold": 1e-9})
    assert (metrics["stopped_by"], len(metrics["rounds"])) == ("cap", 3)


def test_a_client_that_was_never_sampled_is_not_converged(tmp_path):
    metrics = run(tmp_path, rounds={"fraction": 0.3, "threshold": 100.0})
    assert [each["clients"] for each in metrics["rounds"]] == [1, 1, 1]
    assert (metrics["stopped_by"], len(metrics["patients"])) == ("cap", 3)


@pytest.mark.parametrize("base", ["default", "patent", "pooled"])
def test_no_label_after_minute_x_changes_a_prediction(tmp_path, base):
    honest = write_patients(tmp_path / "honest")
    changed = shutil.copytree(honest, tmp_path / "changed")
    for path in changed.glob("*.atr"):
        record = read_annotated(path.with_suffix(""))
        classes = (record.beats.classes + (record.beats.times >= 90)) % 5
        write_annotations(path, replace(record.beats, classes=classes), record.recording.fs)
    few = {"rounds": {"steps": 5}}
    first, second = (
        run(tmp_path / "a", base, honest, **few),
        run(tmp_path / "b", base, changed, **few),
    )
    assert second["errors"] > first["errors"]
    for part in ("annotations", "models"):
        assert contents(tmp_path / "a/out" / part) == contents(tmp_path / "b/out" / part)


def test_a_records_name_changes_nothing(tmp_path):
    first = write_patients(tmp_path / "first", count=1)
    second = shutil.copytree(first, tmp_path / "second")
    (second / "p0.atr").rename(second / "232.atr")
    (second / "232.hea").write_text((second / "p0.hea").read_text().replace("p0 ", "232 ", 1))
    (second / "p0.hea").unlink()
    run(tmp_path / "a", clients=first), run(tmp_path / "b", clients=second)
    assert same(model(tmp_path / "a", "p0").weights, model(tmp_path / "b", "232").weights)


def test_each_baseline_shares_and_personalises_what_it_says(tmp_path):
    def differs(base):
        run(tmp_path / base, base, rounds={"steps": 5})
        public, shared, own = (
            model(tmp_path / base, n) for n in ("public", "shared", "synthetic-0002")
        )
        pairs = [(public, shared, "base."), (public, shared, "head."), (shared, own, "")]
        return [not same(a.part(part), b.part(part)) for a, b, part in pairs]

    assert differs("public") == [False, False, False]
    assert differs("local") == [False, False, True]
    assert differs("fedavg") == [True, True, False]
    assert differs("pooled") == differs("default") == [True, False, True]


def with_array(name, change):
    def tamper(reply):
        weights = reply.content["weights"]
        first = next(iter(weights))
        weights[name or first] = Array(change(weights[first].numpy()))
        return [reply]

    return tamper


@pytest.mark.parametrize(
    ("tamper", "cause"),
    [
        (with_array(None, lambda x: x * np.nan), "NaN"),
        (with_array(None, lambda x: x[:1]), "shape"),
        (with_array("head.0.bias", lambda x: x), "head.0.bias"),
        (lambda reply: [], "did not answer"),
        (
            lambda reply: [Message(error=Error(0, "disk full"), metadata=reply.metadata)],
            "disk full",
        ),
    ],
)
def test_a_bad_client_fails_the_run_by_name(tmp_path, wire, tamper, cause):
    wire.tamper = lambda replies: [replies[0], *tamper(replies[1]), replies[2]]
    with pytest.raises(FedEcgError, match=f"synthetic-0003.*{cause}"):
        run(tmp_path)
    assert not (tmp_path / "out" / "metrics.json").exists()
