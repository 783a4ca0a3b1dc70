"""A federation that starts from the packaged model, whose rhythm network it uses and never changes."""

from dataclasses import replace

import numpy as np
import pytest
from cohorts import small_config, write_patients

import fed_ecg
from fed_ecg.analysis.classify import classify
from fed_ecg.analysis.episodes import Episode
from fed_ecg.beats.prepare import prepare
from fed_ecg.config import PACKAGED, load_config
from fed_ecg.federation.client import Client
from fed_ecg.recordings.annotated import read_annotated
from fed_ecg.recordings.annotations import beats_of, read_annotations
from fed_ecg.recordings.recording import V
from fed_ecg.recordings.synthetic import FS
from fed_ecg.training.cohort import Cohort
from fed_ecg.training.labelled import LabelledRecording
from fed_ecg.training.lessons import Recipe


@pytest.fixture(scope="module")
def clients(tmp_path_factory):
    return write_patients(tmp_path_factory.mktemp("clients"))


def test_extended_is_default_but_for_its_start(tmp_path):
    extended = load_config("extended")
    assert extended == load_config(name="extended", pretraining={"model": "packaged"})
    (tmp_path / "written.toml").write_text(extended.to_toml())
    assert load_config(tmp_path / "written.toml").pretraining.model_file == PACKAGED
    (tmp_path / "own.toml").write_text('pretraining.model = "./packaged"')
    assert load_config(tmp_path / "own.toml").pretraining.model_file == tmp_path / "packaged"


def test_a_run_classifies_as_analyze_and_saves_the_rhythm_network(clients, tmp_path, monkeypatch):
    named = [Episode("VT", 100, 120, 0), Episode("VF", 120, 130, 0)]
    monkeypatch.setattr("fed_ecg.analysis.naming.ventricular_episodes", lambda *_: list(named))
    out, packaged = tmp_path / "out", fed_ecg.load_model()
    metrics = fed_ecg.run(small_config(tmp_path, "extended"), clients=clients, out=out)
    for path in (out / "models").iterdir():
        np.testing.assert_equal(fed_ecg.load_model(path).rhythm, packaged.rhythm)

    record, model = (
        read_annotated(clients / "p0"),
        fed_ecg.load_model(out / "models/p0.safetensors"),
    )
    prepared = prepare(record.recording, model.features, record.beats.times)
    expected = classify(model, prepared).named
    found = beats_of(read_annotations(out / "annotations/p0.fed"), FS)
    assert np.array_equal(
        found.classes, expected.classes[expected.is_beat & (prepared.times >= 90)]
    )
    assert set(found.between(100, 120).classes) == {V} and not len(found.between(120, 130))
    assert metrics["public"]["QRS"] == metrics["QRS"] and metrics["public"]["errors"] > 50


@pytest.mark.parametrize("base", ["default", "review"])
def test_other_configs_never_run_a_rhythm_network(base, clients, tmp_path, monkeypatch):
    monkeypatch.delattr("fed_ecg.model.rhythms._run")
    patients = {"questions": 2} if base == "review" else {}
    config = small_config(tmp_path, base, rounds={"limit": 1}, patients=patients)
    fed_ecg.run(config, clients=clients, out=tmp_path / "out")
    assert not fed_ecg.load_model(tmp_path / "out/models/p0.safetensors").rhythm


@pytest.mark.parametrize("share", ["base", "model"])
def test_rhythm_weights_are_in_no_upload_and_no_difference(share, clients):
    config, record = (
        load_config(rounds={"share": share, "remixes": 0}),
        read_annotated(clients / "p0"),
    )
    patient = LabelledRecording(record.recording, record.labels.until(60), "relative")
    whole = replace(
        fed_ecg.load_model(), personal=config.personal.model_copy(update={"remixes": 0})
    )
    cohort = Cohort.of_patient(patient, Recipe(config, whole))
    pair = [Client(config, cohort, m) for m in (whole, replace(whole, weights=whole.classifier))]
    np.testing.assert_equal(*(client.train(1, 0) for client in pair))
    assert pair[0].take_in(whole.part("base.")) == pair[1].take_in(whole.part("base.")) > 0


def test_personalize_keeps_the_rhythm_network(clients):
    packaged, personal = fed_ecg.load_model(), fed_ecg.personalize(clients / "p0", minutes=1)
    np.testing.assert_equal(personal.rhythm, packaged.rhythm)
    assert personal.is_personal and not personal.joins
