"""A review names the rhythms that `analyze` does, until a person's labels say otherwise."""

from dataclasses import replace
from functools import cache

import numpy as np
import pytest
from hearts import fibrillation, with_af, with_vf

import fed_ecg
from fed_ecg.analysis.episodes import Episode
from fed_ecg.recordings.formats import array_recording, read_recording
from fed_ecg.recordings.recording import NOT_A_BEAT, Labels, N, Q, S, V
from fed_ecg.recordings.synthetic import FS
from fed_ecg.reviewing.rulings import IN_RHYTHM, Ruling, overruled
from fed_ecg.reviewing.session import Session
from fed_ecg.reviewing.views import Views

SIGNALS = {"VF": with_vf(20, 45, 70), "AF": with_af(40, 130, 160), "strip": with_af(0, 30, 30)}


def session_of(name, **options):
    return Session(array_recording(SIGNALS[name], FS), fed_ecg.load_model(), **options)


@cache
def analysis_of(name):
    return fed_ecg.analyze(SIGNALS[name], FS)


def rhythms(session):
    return {episode.rhythm for episode in session.result("")[0].named}


def assert_alike(reviewed, analysed):
    assert reviewed.named == analysed.named != []
    assert (reviewed.impression, reviewed.unreadable) == (analysed.impression, analysed.unreadable)
    np.testing.assert_array_equal(reviewed.beats.times, analysed.beats.times)
    np.testing.assert_array_equal(reviewed.beats.classes, analysed.beats.classes)
    np.testing.assert_allclose(reviewed.probabilities, analysed.probabilities, atol=1e-3)


@pytest.mark.parametrize("name", SIGNALS)
def test_a_review_gives_what_analyze_does_with_its_model(name):
    session = session_of(name)
    assert_alike(session.result("")[0], analysis_of(name))
    session.answer("N", session.times[session.classes == N][:3])
    shown, (reviewed, model) = session.classes, session.result("")
    assert not model.joins and np.array_equal(shown, reviewed.beats.classes)
    assert_alike(reviewed, fed_ecg.analyze(SIGNALS[name], FS, model=model))


def test_the_rhythm_network_runs_only_at_the_start(monkeypatch):
    session = session_of("VF")
    monkeypatch.delattr("fed_ecg.model.rhythms._run")
    session.answer("N", [session.question])
    session.answer("not a beat", session.times[3:4])
    assert "VF" in rhythms(session)


def test_detections_within_vf_are_no_beats_and_get_no_question(monkeypatch):
    found = [Episode("VF", 10, 20, 0)]
    monkeypatch.setattr("fed_ecg.reviewing.rulings.ventricular_episodes", lambda *_: found)
    session, asked = session_of("strip"), []
    while (time := session.question) is not None:
        asked.append(time)
        session.answer("skip", [time])
    outside = [time for time in session.prepared.times if not 10 <= time < 20]
    assert sorted(asked) == session.times.tolist() == outside
    session.answer("N", session.prepared.times[session.prepared.times > 10][:1])
    assert np.array_equal(session.times, session.prepared.times)


def test_the_page_shows_neither_beats_nor_noise_nor_a_rate_within_vf():
    views = Views(session_of("VF"))
    window, overview = views.window(30, 37), views.state()["overview"]
    assert window["times"] == window["unreadable"] == []
    assert min(filter(None, overview["rates"])) > 40


def test_a_beat_that_is_labelled_within_vf_stays_and_may_end_it():
    session = session_of("VF")
    session.answer("not a beat", [30, 32])
    session.answer("V", [35])
    assert "VF" in rhythms(session) and session.classes[session.times == 35] == [V]
    session.answer("N", [37, 39])
    assert "VF" not in rhythms(session) and np.isin([35, 37, 39], session.times).all()
    session.undo()
    assert "VF" in rhythms(session)


def test_s_beats_appear_within_af_only_once_most_answers_are_s():
    session = session_of("AF")
    inside = np.flatnonzero((session.times > 60) & (session.times < 120))
    earliest = session.times[inside[np.argsort(np.diff(session.times)[inside - 1])]]
    session.answer("N", earliest[-12:])
    session.answer("S", earliest[:10])
    assert rhythms(session) == {"AF"}
    assert set(session.times[inside][session.classes[inside] == S]) == set(earliest[:10])
    session.answer("S", earliest[10:30:4])
    assert not rhythms(session) and (session.classes[inside] == S).sum() > 15


def test_an_episode_counts_the_beats_that_a_person_leaves_it():
    session, [episode] = session_of("AF"), analysis_of("AF").named
    session.answer("not a beat", session.times[session.times > 80][:2])
    assert session.result("")[0].named == [replace(episode, beats=episode.beats - 2)]


@pytest.mark.parametrize(
    ("rhythm", "said", "stands"),
    [
        ("VT", "", True),
        ("VT", "F", True),
        ("VT", "VN", True),
        ("VT", "VNx", False),
        ("AF", "VVQx", True),
        ("paced", "QQV", True),
        ("paced", "QNN", False),
    ],
)
def test_only_the_labels_that_a_ruling_covers_judge_it(rhythm, said, stands):
    ruling = Ruling(IN_RHYTHM[rhythm], np.array([10]), np.array([20]), [Episode(rhythm, 10, 20, 9)])
    classes = np.array(["NSVFQx".index(letter) for letter in "SSSS" + said])
    times, is_beat = 6.5 + np.arange(len(classes)), classes != NOT_A_BEAT
    labels = Labels(times[is_beat], classes[is_beat], not_beats=times[~is_beat])
    assert ruling.stands(labels) == stands


def test_beats_within_vt_are_v():
    ruling = Ruling(IN_RHYTHM["VT"], np.array([1]), np.array([4]), [])
    assert overruled(np.array([N, N, S, Q, S]), np.arange(5), [ruling]).tolist() == [N, V, V, V, S]


def test_a_recording_of_vf_alone_says_so(tmp_path):
    with pytest.raises(fed_ecg.FedEcgError, match="ventricular fibrillation"):
        fed_ecg.review(fibrillation(30), tmp_path, fs=FS)


def test_without_rhythms_every_detection_is_a_beat(monkeypatch):
    monkeypatch.delattr("fed_ecg.model.rhythms._run")
    session = session_of("VF", rhythms=False)
    session.answer("N", [session.question])
    assert np.array_equal(session.times, session.prepared.times)


def test_a_real_patient_is_paced_until_the_answers_deny_it(mitdb):
    recording = replace(read_recording(mitdb / "107"), length=120 * 360)
    session = Session(recording, fed_ecg.load_model())
    session.answer("Q", session.times[session.classes == Q][:1])
    assert "paced" in rhythms(session) and (session.classes == Q).mean() > 0.8
    session.answer("N", session.times[::4])
    assert "paced" not in rhythms(session) and (session.classes == N).mean() > 0.8
