import numpy as np
import pytest
import wfdb
from hypothesis import given
from hypothesis import strategies as st

from fed_ecg.recordings.recording import CLASSES, Beats
from fed_ecg.scoring.comparison import compare_runs
from fed_ecg.scoring.ec57 import confusion_matrix, figures
from fed_ecg.scoring.metrics import calibration_bins, calibration_error


def scored(truth, called, **options):
    """Score one beat a second. A `-` is no beat."""

    def marks(text):
        return [i + 1 for i, c in enumerate(text) if c != "-"], list(text.replace("-", ""))

    (seconds, symbols), (times, calls) = marks(truth), marks(called)
    reference = wfdb.Annotation("r", "atr", 100 * np.array(seconds), symbols, fs=100)
    found = Beats(np.array(times, float), np.array([CLASSES.index(c) for c in calls]))
    return figures(
        confusion_matrix(reference, found, 100, range(1, 100 * len(truth) + 50), **options)
    )


def test_figures_by_hand():
    result = scored("NLAAVVFQN-N", "NSSNVVVV-VN")
    assert (result["beats"], result["errors"]) == (10, 6)
    assert result["S"] == {"se": 50, "ppv": 50, "f1": 50}
    assert result["V"] == {"se": 100, "ppv": 66.67, "f1": 80}  # F or Q called V is excused
    assert result["F"] == {"se": 0, "ppv": None, "f1": 0}
    assert result["QRS"]["se"] == result["QRS"]["ppv"] == 90


def test_escape_beats_have_two_readings():
    assert scored("NejN", "NNNN")["errors"] == 0
    assert scored("NejN", "NNNN", escape_as_s=True)["errors"] == 2


@given(st.lists(st.tuples(st.sampled_from(CLASSES), st.sampled_from(CLASSES)), min_size=2))
def test_errors_count_the_disagreements(pairs):
    truth, called = map("".join, zip(*pairs, strict=True))
    assert scored(truth, called)["errors"] == sum(a != b for a, b in pairs)


def test_calibration_error_by_hand():
    probabilities = np.tile([0.75, 0.25, 0, 0, 0], (4, 1))
    assert calibration_error(calibration_bins(probabilities, np.array([0, 0, 0, 1]))) == 0
    assert calibration_error(calibration_bins(probabilities, np.array([0, 0, 1, 1]))) == 25


def test_the_bootstrap_pairs_patients():
    def run(*errors):
        patients = {
            f"p{i}": scored("N" * 50, ("V" * n).ljust(50, "N")) for i, n in enumerate(errors)
        }
        common = {"S_without_largest": {"f1": None}, "calibration_error": 0, "synthetic": True}
        return {"patients": patients, "errors": sum(errors), **common}

    runs = {"local": [run(2, 40, 9)], "even": [run(1, 39, 8)], "uneven": [run(5, 30, 9)]}
    rows = compare_runs(runs, "local")["configs"]
    assert rows["even"]["errors"] == {"mean": 48, "change": -3, "interval": [-3, -3]}
    assert rows["uneven"]["errors"]["interval"] == pytest.approx([-30, 9])
    assert rows["uneven"]["worst_patient"] == {"record": "p0", "change": 3}
