"""Labels of rhythm: how they are read, and which answers they allow."""

from dataclasses import replace

import numpy as np
import pytest
import wfdb

from fed_ecg.errors import FedEcgError
from fed_ecg.model.rhythms import Kind, Rhythm, Wave
from fed_ecg.recordings.public import NO_LABELS
from fed_ecg.recordings.recording import Alarm, Cover, Labels, RhythmLabel
from fed_ecg.recordings.rhythm_labels import read_alarms, read_findings, rhythms_of
from fed_ecg.training.rhythms.truth import allowed, before_true_alarm

ANYTHING = tuple({each.name for each in kind} for kind in (Kind, Rhythm, Wave))


def at(labels, time):
    """The names of the kinds, rhythms and waves that labels allow at a time."""
    masks = allowed(labels, np.array([float(time)]))
    return tuple(
        {each.name for each in kind if mask[0, each]}
        for kind, mask in zip((Kind, Rhythm, Wave), masks, strict=True)
    )


def beats(letters, interval=1, **more):
    times = 10 + interval * np.arange(len(letters), dtype=float)
    return Labels(times, np.array(list(map("NSVFQ".index, letters))), Cover.RECORDING, **more)


def test_what_no_label_covers_may_be_anything():
    stretch = replace(NO_LABELS, rhythms=(RhythmLabel(10, 20, "AF"),))
    assert at(NO_LABELS, 5) == at(stretch, 9) == at(stretch, 20) == ANYTHING


def test_a_labelled_beat_is_its_class_and_a_detection_between_beats_is_artefact():
    labels = beats("NSVFN")
    assert [at(labels, 10.1 + index)[0] for index in range(4)] == [{"N"}, {"S"}, {"V"}, {"F"}]
    assert at(labels, 10.5) == ({"ARTEFACT"}, {"OTHER", "AF"}, {"OTHER"})
    assert at(replace(labels, cover=Cover.BEATS), 10.5) == ANYTHING


def test_q_is_paced_only_in_a_patient_with_a_paced_stretch():
    assert at(beats("NQN"), 11)[0] == ANYTHING[0]
    assert at(beats("NQN", rhythms=(RhythmLabel(0, 5, "paced"),)), 11)[0] == {"PACED"}


@pytest.mark.parametrize(
    ("letters", "interval", "is_vt"),
    [("NVVVN", 0.4, True), ("NVFVN", 0.4, True), ("NVVNN", 0.4, False), ("NVVVN", 0.8, False)],
)
def test_three_fast_v_beats_are_vt(letters, interval, is_vt):
    assert at(beats(letters, interval), 10 + interval)[2] == {"VT" if is_vt else "OTHER"}


@pytest.mark.parametrize(
    ("name", "ruled_out", "rhythm", "wave"),
    [
        ("AF", "S", "AF", "OTHER"),
        ("SVT", "V", "OTHER", "OTHER"),
        ("VT", "N", "VENTRICULAR", "VT"),
        ("VF", "N", "VENTRICULAR", "VF"),
    ],
)
def test_a_stretch_gives_its_rhythm(name, ruled_out, rhythm, wave):
    kinds, *others = at(replace(NO_LABELS, rhythms=(RhythmLabel(10, 20, name),)), 15)
    assert ruled_out not in kinds and others == [{rhythm}, {wave}]


def test_a_finding_speaks_of_every_beat():
    normal, af, other = (at(replace(NO_LABELS, finding=x), 7) for x in ("normal", "AF", "other"))
    assert normal == ({"N", "ARTEFACT"}, {"OTHER"}, {"OTHER"})
    assert "S" not in af[0] and af[1] == {"AF"}
    assert other[0] > {"S", "V"} and "AF" not in other[1]


@pytest.mark.parametrize(
    ("rhythm", "is_true", "possible", "impossible"),
    [
        ("VT", False, "OTHER", "VT"),
        ("VT", True, "VT", "VF"),
        ("VF", False, "VT", "VF"),
        ("asystole", True, "OTHER", "VF"),
    ],
)
def test_an_alarm_speaks_only_of_the_seconds_before_it(rhythm, is_true, possible, impossible):
    labels = replace(NO_LABELS, alarm=Alarm(60, rhythm, is_true))
    assert possible in at(labels, 55)[2] and impossible not in at(labels, 55)[2]
    assert at(labels, 20) == at(labels, 61) == ANYTHING
    somewhere = before_true_alarm(labels, np.array([20, 55, 61]))
    assert somewhere.tolist() == [False, is_true and rhythm == "VT", False]


@pytest.mark.parametrize("more", [{"finding": "AF"}, {"alarm": Alarm(30, "VT", True)}])
def test_nothing_that_is_said_of_later_minutes_reaches_training(more):
    early, clock = (RhythmLabel(0, 15, "other"),), np.arange(0, 40, 0.1)
    one = beats("N" * 50, 0.5, rhythms=(*early, RhythmLabel(15, 40, "AF")))
    later = RhythmLabel(15, 20, "AF"), RhythmLabel(20, 30, "VT"), RhythmLabel(30, 40, "paced")
    other = beats("N" * 20 + "V" * 20 + "Q" * 10, 0.5, rhythms=early + later, **more)
    seen = [allowed(each.until(20), clock) for each in (one, other)]
    np.testing.assert_equal(*seen)
    assert all(mask[clock > 21].all() for mask in seen[1])
    assert not before_true_alarm(other.until(20), clock).any()
    assert at(other.until(20), 19)[1] == {"AF"}


@pytest.mark.parametrize(
    ("marks", "expected"),
    [
        ([(1, "N", "")], []),
        (
            [(1, "+", "(N\0"), (2, "N", ""), (3, "+", "(AFL"), (4, "+", "note"), (6, "+", "(P")],
            [(1, 3, "other"), (3, 6, "AF"), (6, 10, "paced")],
        ),
        ([(2, "+", "(VT"), (2, "+", "(VFL"), (10, "+", "(N")], [(2, 10, "VF")]),
        ([(2, "[", ""), (5, "]", "")], [(0, 2, "other"), (2, 5, "VF"), (5, 10, "other")]),
    ],
)
def test_a_rhythm_lasts_from_its_mark_to_the_next(marks, expected):
    times, symbols, notes = map(list, zip(*marks, strict=True))
    annotations = wfdb.Annotation("a", "atr", 250 * np.array(times), symbols, aux_note=notes)
    assert list(rhythms_of(annotations, 250, 10)) == expected


@pytest.mark.parametrize(
    "text",
    [
        "A1,N\nA2,A\nA3,~\n",
        "\ufeffA1,N\r\nA2,A\r\n\r\nA3,~\r\n,\r\n",
        'Our strips\n\n"Record";"Label"\n"A1";"n"\n"A2";"a"\n"A3";"~"',
        "# by two readers\nA1\tNormal\tsure\nA2\tAF\nA3\tnoisy\nA1\tN\n",
        "A1  N\nA2  A\nA3  ~\n",
    ],
)
def test_findings_are_read_as_people_save_them(text, tmp_path):
    (tmp_path / "REFERENCE.csv").write_bytes(text.encode())
    assert read_findings(tmp_path / "REFERENCE.csv") == {"A1": "normal", "A2": "AF", "A3": "noisy"}


@pytest.mark.parametrize(
    "text",
    [
        "v1,Ventricular_Tachycardia,1\nb2,Bradycardia,0\n",
        "record;alarm;true\nv1;ventricular tachycardia;TRUE\nb2;extreme bradycardia;FALSE\n",
        "v1, VT, 1.0\nb2, Bradycardia, 0.0",
    ],
)
def test_alarms_are_read_as_people_save_them(text, tmp_path):
    (tmp_path / "ALARMS").write_text(text)
    expected = {"v1": ("VT", True), "b2": ("extreme bradycardia", False)}
    assert read_alarms(tmp_path / "ALARMS") == expected


@pytest.mark.parametrize(
    ("read", "content", "message"),
    [
        (read_findings, b"A1,X\nA2,N\n", "line 1 .* n or a or o or ~"),
        (read_findings, b"A1,N\nA2,\nA3,N\n", "line 2"),
        (read_findings, b"A1,N\nA1,A\n", "line 2 .* differently"),
        (read_findings, b"record,label\n", "no record"),
        (read_findings, "A1,N\n".encode("utf-16"), "not UTF-8"),
        (read_alarms, b"v1,Asystole,1\nv2,Asystole,10\n", "line 2 .* 1 or 0"),
        (read_alarms, b"v1,Asystole\n", "line 1"),
    ],
)
def test_a_table_that_cannot_be_read_says_where(read, content, message, tmp_path):
    (tmp_path / "table").write_bytes(content)
    with pytest.raises(FedEcgError, match=message):
        read(tmp_path / "table")
