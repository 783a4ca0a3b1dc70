import math

import numpy as np
import pytest
from typer.testing import CliRunner

import fed_ecg
from fed_ecg import FedEcgError
from fed_ecg.cli import app
from fed_ecg.recordings.formats import array_recording
from fed_ecg.recordings.recording import CLASSES, Beats, N, Q, Recording, V
from fed_ecg.recordings.synthetic import FS, synthetic_patient, write_synthetic_patient
from fed_ecg.training.personalize import _needed_part

SIGNAL, TRUTH = synthetic_patient(3, 360)
RECORDING = array_recording(SIGNAL, FS)


def same_weights(one, other):
    return all(np.array_equal(one.weights[name], other.weights[name]) for name in one.weights)


@pytest.mark.parametrize(
    ("labels", "minutes", "message"),
    [
        (TRUTH.between(310, 360), None, "raise --minutes"),
        (Beats(TRUTH.times * FS, TRUTH.classes), None, "ends at 360 s"),
        (TRUTH.between(0, 0), None, "no labelled beat"),
        (TRUTH, math.nan, "above 0"),
        (None, None, "give --labels"),
    ],
)
def test_refuses_labels_that_do_not_fit(labels, minutes, message):
    with pytest.raises(FedEcgError, match=message):
        fed_ecg.personalize(RECORDING, labels, minutes)


def test_only_the_first_five_minutes_count_by_default():
    spoilt = Beats(TRUTH.times, np.where(TRUTH.times < 300, TRUTH.classes, Q))
    personal = fed_ecg.personalize(RECORDING, TRUTH)
    assert same_weights(personal, fed_ecg.personalize(RECORDING, spoilt))
    assert not same_weights(personal, fed_ecg.personalize(RECORDING, spoilt, math.inf))


def test_the_model_learns_what_the_labels_say():
    ventricular = TRUTH.classes == V
    labels = Beats(TRUTH.times, np.where(ventricular, Q, TRUTH.classes))
    personal = fed_ecg.personalize(RECORDING, labels)
    before, after = (fed_ecg.analyze(RECORDING, model=m).probabilities for m in (None, personal))
    later = ventricular & (TRUTH.times > 300)
    assert after[later, V].mean() < before[later, V].mean() - 0.3
    assert (after[TRUTH.classes == N].argmax(axis=1) == N).mean() > 0.95


def test_the_days_after_the_labels_are_not_read():
    days = Recording("days", FS, ("II",), 10 * 86_400 * FS, read=None)
    assert _needed_part(days, TRUTH, 5)[0].seconds == 35 * 60


def test_the_command_takes_the_atr_file_or_a_table_and_spares_other_files(tmp_path):
    def personalize(out, *options):
        arguments = ["personalize", tmp_path / "p", "--out", tmp_path / out, *options]
        CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)
        return fed_ecg.load_model(tmp_path / out)

    write_synthetic_patient(tmp_path / "p", 3, 360)
    rows = (f"{t:.3f},{CLASSES[c]}\n" for t, c in zip(TRUTH.times, TRUTH.classes, strict=True))
    (tmp_path / "labels.csv").write_text("time_s,class\n" + "".join(rows))
    from_atr = personalize("model")
    assert not same_weights(from_atr, fed_ecg.load_model())
    assert same_weights(from_atr, personalize("model", "--labels", tmp_path / "labels.csv"))
    with pytest.raises(FedEcgError, match="is no model"):
        personalize("labels.csv")


def test_ectopic_labels_alone_are_refused_and_with_a_few_normal_ones_do_no_harm():
    signal, beats = synthetic_patient(8, 300)
    chosen = beats.classes != 0
    with pytest.raises(FedEcgError, match="normal beats too"):
        fed_ecg.personalize(signal, Beats(beats.times[chosen], beats.classes[chosen]), fs=FS)
    chosen[np.flatnonzero(~chosen)[:2]] = True
    model = fed_ecg.personalize(signal, Beats(beats.times[chosen], beats.classes[chosen]), fs=FS)
    found = fed_ecg.analyze(signal, fs=FS, model=model).beats
    assert np.mean(beats.classes_at(found.times) == found.classes) > 0.97
