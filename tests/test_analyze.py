import numpy as np
import pytest
from models import window_model
from typer.testing import CliRunner

import fed_ecg
from fed_ecg import FedEcgError
from fed_ecg.beats.cleaning import RATE
from fed_ecg.beats.detection.quality import Stretch
from fed_ecg.beats.features import gaps, sets
from fed_ecg.cli import app
from fed_ecg.recordings.annotated import read_annotated
from fed_ecg.recordings.annotations import beats_of, read_annotations
from fed_ecg.recordings.recording import N, Q, S, V
from fed_ecg.recordings.synthetic import FS, synthetic_patient, write_synthetic_patient
from fed_ecg.scoring.ec57 import confusion_matrix, figures

SIGNAL, TRUTH = synthetic_patient(3, 120)


def write_csv(path, signal):
    path.parent.mkdir(exist_ok=True)
    rows = np.column_stack([np.arange(len(signal)) / FS, signal])
    np.savetxt(path, rows, "%.4f", ",", header="time_s,ecg", comments="")
    return path


def analyze_command(*arguments):
    return CliRunner().invoke(app, ["analyze", *map(str, arguments)], catch_exceptions=False)


@pytest.mark.parametrize("signal", [SIGNAL, SIGNAL[:, 0], 2048 - 400 * SIGNAL])
def test_finds_and_classifies_a_synthetic_patients_beats(signal):
    beats = fed_ecg.analyze(signal, FS).beats
    assert beats.times == pytest.approx(TRUTH.times, abs=0.1)
    assert (beats.classes == TRUTH.classes).mean() > 0.9
    assert (beats.classes[TRUTH.classes == V] == V).mean() > 0.8


def test_gaps_make_no_ectopic_beats_and_no_pauses():
    first, second = TRUTH.times[
        np.flatnonzero(np.convolve(TRUTH.classes, [1, 1], "valid") == 0)[3] :
    ][:2]
    steady = np.tile(SIGNAL[round(first * FS) : round(second * FS)], (140, 1))
    steady += np.random.default_rng(0).normal(0, 0.01, steady.shape)
    for start, seconds in ((10, 1), (20.3, 2.5), (30, 3), (35, 3), (50.6, 20)):
        steady[round(start * FS) : round((start + seconds) * FS)] = np.nan
    analysis = fed_ecg.analyze(steady, FS)
    assert [stretch.reason for stretch in analysis.unreadable] == ["missing"] * 5
    assert len(analysis.beats) > 80 and S not in analysis.beats.classes
    assert analysis.episodes == []


def test_a_beat_cut_by_a_gap_is_not_called_ventricular():
    signal, cut = SIGNAL.copy(), TRUTH.times[TRUTH.classes == N][5::8]
    for time in cut:
        signal[round((time + 0.03) * FS) : round((time + 0.3) * FS)] = np.nan
    beats = fed_ecg.analyze(signal, FS).beats
    classes = beats.classes[np.abs(beats.times[:, None] - cut).min(axis=1) < 0.1]
    assert len(classes) > 5 and set(classes) <= {N, Q}


def test_features_see_an_ordinary_interval_across_a_gap():
    times = np.r_[1:20, 27.5:50]
    signal = np.zeros((51 * RATE, 1), np.float32)
    signal[np.rint(times * RATE).astype(int), 0] = 1 + np.arange(len(times))
    excess = gaps.excess(times, [Stretch(19.6, 27, "flat")])
    spliced, moved = gaps.spliced(signal, RATE, times, excess)
    assert np.diff(moved) == pytest.approx(1, abs=0.01)
    assert spliced[np.rint(moved * RATE).astype(int), 0].tolist() == list(range(1, len(times) + 1))


def test_blocks_of_beats_give_the_classes_of_one_block(monkeypatch):
    whole = fed_ecg.analyze(SIGNAL, FS).beats.classes
    monkeypatch.setattr(sets, "BLOCK_BEATS", 40)
    assert (fed_ecg.analyze(SIGNAL, FS).beats.classes == whole).mean() > 0.97


def test_takes_a_model_with_window_features():
    analysis = fed_ecg.analyze(SIGNAL, FS, model=window_model())
    assert analysis.probabilities.sum(axis=1) == pytest.approx(np.ones(len(TRUTH)), abs=1e-5)


@pytest.mark.parametrize("seconds", [2, 2.6, 5])
def test_a_few_seconds_are_enough(seconds, tmp_path):
    analysis = fed_ecg.analyze(SIGNAL[: round(seconds * FS)], FS)
    assert abs(len(analysis.beats) - len(TRUTH.between(0, seconds))) <= 1
    assert all(path.stat().st_size for path in fed_ecg.write_outputs(analysis, tmp_path))


@pytest.mark.parametrize(
    ("signal", "fs", "message"),
    [(SIGNAL[:100], FS, "too short"), (SIGNAL, None, "pass fs"), (SIGNAL, 20, "outside")],
)
def test_refuses_what_it_cannot_read(signal, fs, message):
    with pytest.raises(FedEcgError, match=message):
        fed_ecg.analyze(signal, fs)


@pytest.mark.parametrize("value", [0, np.nan])
def test_an_empty_signal_has_no_beats(value):
    analysis = fed_ecg.analyze(np.full(10 * FS, value), FS)
    assert len(analysis.beats) == 0
    assert [stretch[:2] for stretch in analysis.unreadable] == [(0, 10)]


def test_a_bad_file_does_not_stop_the_rest(tmp_path):
    (tmp_path / "bad.edf").write_text("no EDF")
    good = write_csv(tmp_path / "good.csv", SIGNAL[:, 0])
    result = analyze_command(tmp_path / "bad.edf", good, "--out", tmp_path / "out")
    assert result.exit_code == 1 and "bad.edf" in result.stderr
    written = beats_of(read_annotations(tmp_path / "out/good.fed"), FS)
    assert written.times == pytest.approx(TRUTH.times, abs=0.1)


def test_outputs_replace_neither_each_other_nor_an_input(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    files = [write_csv(tmp_path / "results/ecg.csv", SIGNAL[:2500, 0])]
    files.append(write_csv(tmp_path / "other/ecg.csv", SIGNAL[:5000, 0]))
    before = files[0].read_bytes()
    assert analyze_command(*files).exit_code == 0
    assert files[0].read_bytes() == before
    rows = [(tmp_path / f"results/ecg-{n}.csv").read_text().count("\n") for n in (2, 3)]
    assert 5 < rows[0] < rows[1]


def test_a_record_named_by_all_its_files_is_analysed_once(tmp_path):
    write_synthetic_patient(tmp_path / "p", 0, 10)
    analyze_command(tmp_path / "p.dat", tmp_path / "p.hea", "--out", tmp_path / "out")
    assert {path.name for path in (tmp_path / "out").iterdir()} == {
        "p.csv",
        "p.fed",
        "p.html",
        "p.json",
        "p.rhy",
    }


def test_says_when_there_is_no_heartbeat(tmp_path):
    noise = write_csv(tmp_path / "noise.csv", np.random.default_rng(0).normal(size=30 * FS))
    result = analyze_command(noise, "--out", tmp_path / "out")
    assert result.exit_code == 0 and "no heartbeats" in result.stdout


def test_accuracy_on_a_patient_that_the_model_never_saw(mitdb):
    record = read_annotated(mitdb / "221")
    beats = fed_ecg.analyze(mitdb / "221.hea").beats
    found = figures(confusion_matrix(record.annotations, beats, 360, range(108_000, 650_000)))
    assert found["QRS"]["f1"] > 99.5 and found["V"]["f1"] > 95


@pytest.mark.parametrize("name", ["102", "104", "107", "217"])
def test_a_paced_rhythm_is_no_ventricular_run(mitdb, name):
    analysis = fed_ecg.analyze(mitdb / name)
    runs = [e for e in analysis.episodes if e.rhythm == "V run"]
    assert max((run.beats for run in runs), default=0) < 15


def test_a_table_that_a_person_corrected_is_kept(tmp_path):
    recording = write_csv(tmp_path / "strip.csv", synthetic_patient(0, 20)[0][:, 0])
    table = tmp_path / "out/strip.csv"
    analyze_command(recording, "--out", table.parent)
    edited = table.read_text().replace(",N,", ",V,", 1)
    table.write_text(edited)
    assert "strip-2.html" in analyze_command(recording, "--out", table.parent).stdout
    assert table.read_text() == edited


@pytest.mark.parametrize("name", ["112", "122", "205"])
def test_a_fast_sinus_rhythm_is_not_supraventricular(mitdb, name):
    record = read_annotated(mitdb / name)
    faster = 130 / len(record.beats.between(0, 60))
    beats = fed_ecg.analyze(record.recording.read(0, 60 * 360), fs=360 * faster).beats
    assert np.mean(beats.classes == 0) > 0.9
