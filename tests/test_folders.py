"""A site's folder: its recordings, their labels and their stamps."""

import os
import pickle
import shutil
from pathlib import Path

import edfio
import numpy as np
import pytest
import wfdb

import fed_ecg
from fed_ecg import FedEcgError
from fed_ecg.recordings.annotations import write_annotations, write_rhythm_changes
from fed_ecg.recordings.fingerprints import signal_digests
from fed_ecg.recordings.folders import NO_LABELS, recordings_in
from fed_ecg.recordings.formats import read_recording
from fed_ecg.recordings.recording import Alarm, Beats, Cover, N, S, V
from fed_ecg.recordings.saved_labels import SavedLabels, Step
from fed_ecg.recordings.synthetic import write_synthetic_patient

FS = 200
EVERY_SECOND = Beats(np.arange(20) + 0.5, np.zeros(20, int))


def samples(seconds=20, seed=0):
    return np.random.default_rng(seed).integers(-500, 500, (seconds * FS, 2), np.int16)


def write_record(record, seconds=20, seed=0, suffix=".dat"):
    record.parent.mkdir(parents=True, exist_ok=True)
    samples(seconds, seed).tofile(f"{record}{suffix}")
    leads = "".join(f"{record.name}{suffix} 16 200/mV 16 0 0 0 0 {x}\n" for x in ("II", "V1"))
    Path(f"{record}.hea").write_text(f"# a remark\n{record.name} 2 {FS} {seconds * FS}\n{leads}")


def write_edf(path):
    edfio.Edf([edfio.EdfSignal(samples()[:, 0] / 200, FS, label="ECG")]).write(path)


def write_text(path, header="ecg"):
    np.savetxt(path, samples()[:, 0], "%d", header=header, comments="")


def write_review(path, recording, *answers):
    steps = [Step(label=label, times=[time]) for time, label in answers]
    SavedLabels(signals=signal_digests(read_recording(recording)), steps=steps).write(path)


def write_segments(folder):
    write_record(folder / "first")
    write_record(folder / "second")
    (folder / "whole.hea").write_text(f"whole/3 2 {FS} 8200\nfirst 4000\n~ 200\nsecond 4000\n")


def names(folder):
    return [each.path.relative_to(folder).as_posix() for each in recordings_in(folder)]


def labels_in(folder):
    return [each.open()[1] for each in recordings_in(folder)]


@pytest.fixture
def site(tmp_path):
    write_record(tmp_path / "a")
    return tmp_path


def test_every_format_is_listed_once_in_order_and_opens(site):
    write_record(site / "a/deep/b", suffix=".mat")
    write_edf(site / "c.1.EDF")
    write_text(site / "d.csv", "fs = 250\necg")
    write_text(site / "e.export", "fs = 250\necg")
    write_segments(site)
    assert names(site) == ["a/deep/b.hea", "a.hea", "c.1.EDF", "d.csv", "e.export", "whole.hea"]
    filed = recordings_in(site)
    assert filed == sorted(filed, key=lambda each: each.path)
    assert set(pickle.loads(pickle.dumps(filed))) == set(filed)
    assert [each.open()[0].seconds for each in filed] == [20, 20, 20, 16, 16, 41]
    assert all(labels is NO_LABELS for labels in labels_in(site))


def test_other_files_are_passed_over_in_silence(site, caplog):
    numbers = "1,2\n" * 500
    for name in (
        *("README", "readme.txt", "SHA256SUMS.txt", "a.md5", "summary.csv", "review-next.csv"),
        *(".hidden.csv", "._a.hea", "~$b.csv", "b.csv~", "b.edf.part", ".draft-1/b.edf"),
        *("REFERENCE-v3.csv", "run.log", "b.pdf", "b.svg", "b.json", "__MACOSX/b.edf"),
    ):
        (site / name).parent.mkdir(exist_ok=True)
        (site / name).write_text(numbers)
    for name in ("b.png", "model.safetensors", "a.qrs", "b.xlsx"):
        (site / name).write_bytes(b"\0" + numbers.encode())
    (site / "RECORDS").write_text("a\n\n")
    assert names(site) == ["a.hea"] and not caplog.text


def test_our_outputs_are_neither_recordings_nor_labels(tmp_path, caplog):
    write_synthetic_patient(tmp_path / "a", 0, 20)
    (tmp_path / "a.atr").unlink()
    analysis = fed_ecg.analyze(tmp_path / "a")
    for out in (tmp_path, tmp_path / "results"):
        fed_ecg.write_outputs(analysis, out)
    assert names(tmp_path) == ["a.hea"] and labels_in(tmp_path)[0] is NO_LABELS
    assert "Passing over" not in caplog.text


@pytest.mark.parametrize(
    ("name", "text"),
    [
        ("notes.txt", "Ward 3, since 2024\n"),
        ("empty.csv", ""),
        ("a_labels.csv", "1.5,N\n" * 50),
        ("a-beats.csv", "time_s,class\n" + "1.5,N\n" * 50),
        ("gone.labels.csv", "1.5,N\n"),
        ("gone.atr", ""),
    ],
)
def test_a_file_that_may_have_been_meant_is_passed_over_aloud(site, caplog, name, text):
    (site / name).write_text(text)
    assert names(site) == ["a.hea"] and name in caplog.text


def test_a_folder_may_be_relative_and_hold_links(site, tmp_path_factory, monkeypatch):
    write_record((outside := tmp_path_factory.mktemp("outside")) / "b")
    (site / "ward").symlink_to(outside)
    (site / "loop").symlink_to(site)
    (site / "REFERENCE.csv").write_text("a,N\nward/b,A\n")
    stamps = [each.stamp for each in recordings_in(site)]
    monkeypatch.chdir(site)
    assert [labels.finding for labels in labels_in(Path())] == ["normal", "AF"]
    assert [each.stamp for each in recordings_in(Path())] == stamps


def test_a_link_to_nowhere_is_no_silent_loss(site, caplog):
    (site / "b.edf").symlink_to(site / "unmounted/b.edf")
    assert names(site) == ["a.hea"] and "b.edf" in caplog.text


def test_rate_and_lead_apply_only_where_they_can(site):
    write_edf(site / "b.edf")
    write_text(site / "c.csv", "fs = 250\necg")
    write_text(site / "d.csv")
    opened = [each.open(500, "v1")[0] for each in recordings_in(site)]
    assert [each.fs for each in opened] == [FS, FS, 250, 500]
    assert [each.leads[0] for each in opened] == ["V1", "ECG", "ecg", "ecg"]


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("b.csv", b"12\n" * 999, r"b\.csv: .*--fs"),
        ("b.csv", ("12\n" * 999).encode("utf-16"), r"b\.csv.* UTF-8"),
        ("b.edf", b"", r"b\.edf: .*export it again"),
        ("b.hea", b"", "b is truncated, or its header is damaged"),
        ("b.dat", bytes(99), r"put b\.hea beside it"),
    ],
)
def test_a_bad_recording_is_named_when_it_is_opened(site, name, content, message):
    (site / name).write_bytes(content)
    good, bad = recordings_in(site)
    good.open()
    with pytest.raises(FedEcgError, match=message):
        bad.open()


def test_a_missing_or_empty_folder_is_an_error(tmp_path):
    with pytest.raises(FedEcgError, match="there is no folder"):
        recordings_in(tmp_path / "absent")
    (tmp_path / "README").write_text("Soon")
    with pytest.raises(FedEcgError, match="holds no recording"):
        recordings_in(tmp_path)


def test_records_must_be_there_but_a_labelled_one_may_be_withdrawn(site, caplog):
    (site / "REFERENCE.csv").write_text("a,N\nb,A\nc,A\nd,A\ne,A\n")
    assert names(site) == ["a.hea"] and "b, c, d and 1 more" in caplog.text
    write_segments(site / "ward")
    (site / "RECORDS").write_text("A\nward/\nward/whole\nward/first\n")
    assert len(names(site)) == 2
    (site / "RECORDS").write_text("a\nb\n")
    with pytest.raises(FedEcgError, match=r"recording b is missing, though .*RECORDS"):
        recordings_in(site)


@pytest.mark.parametrize("row", ["a", "A", "a.hea", "A.DAT", "./a"])
@pytest.mark.parametrize("table", ["REFERENCE.csv", "reference.CSV"])
def test_a_row_names_its_record_in_any_way(site, table, row):
    (site / table).write_text(f"{row},A\n")
    assert labels_in(site)[0].finding == "AF"


def test_a_header_may_put_the_names_in_any_column(site):
    (site / "REFERENCE.csv").write_text("Ward 3\nlabel;Record name\nA;a\n")
    (site / "ALARMS").write_text("kind,true,file\nAsystole,1.00E+00,a\n")
    [labels] = labels_in(site)
    assert (labels.finding, labels.alarm) == ("AF", Alarm(20, "asystole", True))


def test_a_row_means_the_nearest_recording_of_its_name(site):
    for name in ("x/a", "x/b", "y/a", "y/c"):
        write_record(site / name)
    (site / "REFERENCE.csv").write_text("a,N\nx\\a,A\nb,O\n")
    (site / "y/REFERENCE.csv").write_text("a,~\n")
    assert [each.finding for each in labels_in(site)] == ["normal", "AF", "other", "noisy", None]
    (site / "x/REFERENCE.csv").write_text("b,N\n")
    with pytest.raises(FedEcgError, match="a second finding"):
        recordings_in(site)


@pytest.mark.parametrize(
    ("name", "text", "plain_name", "plain_text"),
    [
        ("a.labels.csv", "1,N", "a.edf.labels.csv", "1,N"),
        ("REFERENCE.csv", "a,N", "REFERENCE.csv", "a.edf,N"),
    ],
)
def test_labels_of_a_shared_name_need_the_suffix(site, name, text, plain_name, plain_text):
    write_edf(site / "a.edf")
    (site / name).write_text(text)
    with pytest.raises(FedEcgError, match=r"ambiguous.*a\.edf or .*a\.hea"):
        recordings_in(site)
    (site / name).unlink()
    (site / plain_name).write_text(plain_text)
    assert [labels is NO_LABELS for labels in labels_in(site)] == [False, True]


def test_labels_are_merged_and_a_review_wins(site):
    write_annotations(site / "A.ATR", EVERY_SECOND, FS)
    (site / "a.Labels.CSV").write_text("time_s,class\n1.52,V\n2.5,V\n")
    answers = (2.45, "S"), (3.55, "not a beat"), (4, "V")
    write_review(site / "results/a.labels.json", site / "a", *answers)
    (site / "REFERENCE.csv").write_text("a,O\n")
    [labels] = labels_in(site)
    assert labels.times[:5].tolist() == [0.5, 1.52, 2.45, 4, 4.5] and len(labels) == 20
    assert labels.classes[:5].tolist() == [N, V, S, V, N] and labels.not_beats.tolist() == [3.55]
    assert (labels.cover, labels.finding) == (Cover.RECORDING, "other")


def test_cover_tells_how_much_is_labelled(site):
    write_review(site / "a.labels.json", site / "a", *((x, "N") for x in EVERY_SECOND.times[::2]))
    assert labels_in(site)[0].cover is Cover.BEATS
    write_annotations(site / "a.atr", EVERY_SECOND[:8], FS)
    assert labels_in(site)[0].cover is Cover.STRETCHES
    (site / "a.labels.csv").write_text("".join(f"{x},N\n" for x in EVERY_SECOND.times[8:]))
    assert labels_in(site)[0].cover is Cover.RECORDING


def test_a_review_without_answers_labels_nothing(site):
    write_review(site / "a.labels.json", site / "a")
    assert len(labels_in(site)[0]) == 0


def test_rhythm_marks_need_no_beats(site):
    write_rhythm_changes(site / "a.atr", [(0, "(N"), (5 * FS, "(AFIB")], FS)
    [labels] = labels_in(site)
    assert labels.rhythms == ((0, 5, "other"), (5, 20, "AF")) and len(labels) == 0


@pytest.mark.parametrize(
    ("mark", "last", "beats"), [("(VT", "N", 0), ("(VF", "N", 0), ("(VT", "V", 3), ("(AF", "N", 3)]
)
def test_beats_that_are_all_n_in_spite_of_vt_or_vf_have_no_class(site, mark, last, beats):
    times, symbols, notes = np.arange(4) * FS, ["N", "+", "N", last], ["", mark, "", ""]
    wfdb.write_annotations(
        site / "a.atr", wfdb.Annotation("a", "atr", times, symbols, aux_note=notes, fs=FS)
    )
    [labels] = labels_in(site)
    assert len(labels) == beats and labels.rhythms == ((1, 20, mark[1:]),)


@pytest.mark.parametrize(("seconds", "first"), [(30, 0), (100, 40), (330, 240)])
def test_an_alarm_is_the_minute_before_it_with_its_labels(tmp_path, seconds, first):
    write_record(tmp_path / "a", seconds)
    (tmp_path / "alarms").write_text("a,Asystole,1\n")
    (tmp_path / "a.labels.csv").write_text(f"{first + 7},V\n" + "1,N\n" * (first > 0))
    write_rhythm_changes(tmp_path / "a.atr", [(0, "(N"), ((first + 9) * FS, "(ASYS")], FS)
    recording, labels = recordings_in(tmp_path)[0].open()
    end = min(seconds, 60)
    assert recording.seconds == end and labels.alarm == Alarm(end, "asystole", True)
    assert labels.times.tolist() == [7] and labels.rhythms == (
        (0, 9, "other"),
        (9, end, "asystole"),
    )
    np.testing.assert_allclose(200 * recording.read(0, 9), samples(seconds)[first * FS :][:9], 1e-5)


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("a.atr", lambda path: write_annotations(path, EVERY_SECOND, FS)),
        ("a.atr", lambda path: write_rhythm_changes(path, [(0, "(N"), (19 * FS, "(VT")], FS)),
        ("a.labels.csv", lambda path: path.write_text("19,N")),
        ("a.labels.json", lambda path: write_review(path, path.parent / "a", (19, "not a beat"))),
    ],
)
def test_labels_past_the_end_are_named(tmp_path, name, write):
    write_record(tmp_path / "a", 10)
    write(tmp_path / name)
    with pytest.raises(FedEcgError, match=f"{name} goes on to 19"):
        labels_in(tmp_path)


def test_a_review_of_another_signal_is_named(site):
    write_review(site / "a.labels.json", site / "a", (1, "N"))
    write_record(site / "a", seed=1)
    with pytest.raises(FedEcgError, match=r"a\.labels\.json was made on another signal"):
        labels_in(site)


def test_a_stamp_follows_its_own_files_and_row_alone(site, tmp_path_factory):
    write_segments(site)
    stamps = {each.path.stem: each.stamp for each in recordings_in(site)}

    def changed(folder=site):
        before = dict(stamps)
        stamps.update({each.path.stem: each.stamp for each in recordings_in(folder)})
        return [name for name in before if before[name] != stamps[name]]

    assert changed() == []
    for file, name in (("a.dat", "a"), ("a.hea", "a"), ("second.dat", "whole")):
        os.utime(site / file, (1, 1))
        assert changed() == [name]
    for file, text, name in (
        ("REFERENCE.csv", "a,N\n", "a"),
        ("REFERENCE.csv", "whole,A\na,N\n", "whole"),
        ("REFERENCE.csv", "whole,A\na,O\n", "a"),
        ("ALARMS", "a,Asystole,0\n", "a"),
        ("a.labels.csv", "1,N\n", "a"),
        ("a.labels.csv", "1,N\n2,V\n", "a"),
    ):
        (site / file).write_text(text)
        assert changed() == [name]
    (site / "a.labels.csv").unlink()
    assert changed() == ["a"]
    assert changed(shutil.copytree(site, tmp_path_factory.mktemp("to") / "copy")) == ["a", "whole"]
