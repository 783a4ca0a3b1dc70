"""Files that release 0.1.0 wrote, from synthetic patients, still open and give what they gave.

`released/gave.json` holds what that release made of them. Never write these files again.
"""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import fed_ecg
from fed_ecg.config import load_config
from fed_ecg.recordings.labels import read_labels
from fed_ecg.reports.tables import run_table
from fed_ecg.scoring.comparison import compare_runs

RELEASED = Path(__file__).with_name("released")
GAVE = json.loads((RELEASED / "gave.json").read_text(encoding="utf-8"))
PATIENT, LABELS = RELEASED / "patient", RELEASED / "patient.labels.json"


def assert_as_it_was(analysis, model):
    gave = GAVE["models"][model]
    np.testing.assert_allclose(analysis.beats.times, gave["times"], atol=1e-3)
    assert analysis.beats.classes.tolist() == gave["classes"]
    np.testing.assert_allclose(analysis.probabilities, gave["probabilities"], atol=1e-3)


@pytest.mark.parametrize("model", GAVE["models"])
def test_a_model_gives_what_it_gave(model, monkeypatch):
    classes = fed_ecg.analyze(PATIENT, model=RELEASED / f"{model}.safetensors").beats.classes
    assert classes.tolist() == GAVE["models"][model]["classes"]
    # The release gave like beats their full vote in a recording as short as this one too.
    monkeypatch.setattr("fed_ecg.model.prediction.ENOUGH_BEATS", 1)
    assert_as_it_was(fed_ecg.analyze(PATIENT, model=RELEASED / f"{model}.safetensors"), model)


def test_review_labels_hold_the_same_beats():
    labels = read_labels(LABELS, PATIENT, 250)
    assert {"times": labels.times.tolist(), "classes": labels.classes.tolist()} == GAVE["labels"]


def test_review_labels_teach_what_they_taught():
    model = fed_ecg.personalize(PATIENT, LABELS, model=RELEASED / "default.safetensors")
    assert_as_it_was(fed_ecg.analyze(PATIENT, model=model), "reviewed")


def test_a_review_goes_on_from_its_labels(tmp_path, monkeypatch):
    monkeypatch.setattr("fed_ecg.reviewing.server.serve", lambda *_: None)
    shutil.copy(LABELS, tmp_path)
    analysis = fed_ecg.review(PATIENT, tmp_path, model=RELEASED / "default.safetensors")
    assert analysis.reviewed.sum() == len(GAVE["labels"]["times"])
    assert_as_it_was(analysis, "reviewed")


def test_metrics_give_the_same_table_and_can_be_compared():
    metrics = json.loads((RELEASED / "metrics.json").read_text(encoding="utf-8"))
    assert run_table(metrics) == GAVE["table"]
    assert compare_runs({"a": [metrics]}, "a")["configs"]["a"]["errors"]["mean"] == 40


# `demo` has other patients now. A site that was made from it holds all of its old settings.
@pytest.mark.parametrize("name", sorted(GAVE["configs"].keys() - {"demo"}))
def test_a_config_resolves_as_it_did(name):
    """To the letter, since a deployment's checkpoint holds a digest of this text."""
    source = RELEASED / name if name.endswith(".toml") else name
    assert repr(load_config(source)) == GAVE["configs"][name]
