"""A heart that stops is a pause, a lead that is off is not, and both commands say the same."""

import numpy as np
import pytest

import fed_ecg
from fed_ecg.analysis.updates import EventUpdate
from fed_ecg.recordings.annotated import read_annotated
from fed_ecg.recordings.synthetic import FS, synthetic_patient
from fed_ecg.summary.summarize import summarize
from fed_ecg.summary.wording import headline

SIGNAL, TRUTH = synthetic_patient(3, 40)
LAST = TRUTH.times[TRUTH.times < 25][-1]
BEATING = SIGNAL[: round((LAST + 0.45) * FS)]
STOP = len(BEATING) / FS


def clock(seconds):
    return np.arange(round(seconds * FS))[:, None] / FS


def quiet(seconds):
    return BEATING[-1] + np.random.default_rng(0).normal(0, 0.01, (len(clock(seconds)), 2))


def hum(seconds, hertz=50):
    return 0.3 * np.sin(2 * np.pi * hertz * clock(seconds)) * [1, 0.5]


def whole(signal, fs=FS):
    analysis = fed_ecg.analyze(signal, fs)
    pauses = [(e.start_s, e.stop_s, e.at_least) for e in analysis.episodes if e.rhythm == "pause"]
    return pauses, {stretch.reason for stretch in analysis.unreadable}


def live(signal, fs=FS):
    updates = fed_ecg.Monitor(fs, signal.shape[1]).follow([signal])
    ended = [update for update in updates if isinstance(update, EventUpdate) and not update.ongoing]
    pauses = [(e.start_s, e.stop_s, e.at_least) for e in ended if e.event == "pause"]
    return pauses, {event.reason for event in ended if event.reason}


@pytest.fixture(params=[whole, live])
def read(request):
    return request.param


def pause(start, stop, at_least):
    return pytest.approx(start, abs=0.1), pytest.approx(stop, abs=0.1), at_least


@pytest.mark.parametrize("leads", [1, 2])
def test_quiet_stays_a_pause_however_long_it_lasts(read, leads):
    signal = np.vstack([BEATING, quiet(90), SIGNAL - SIGNAL[0] + BEATING[-1]])[:, :leads]
    assert read(signal) == ([pause(LAST, STOP + 90 + TRUTH.times[0], False)], set())


def test_a_pause_may_reach_the_end(read):
    assert read(np.vstack([BEATING, quiet(20)])) == ([pause(LAST, STOP + 20, True)], set())


def test_a_gap_cuts_a_pause_in_two(read):
    signal = np.vstack([BEATING, quiet(6), quiet(40) * np.nan, quiet(10)])
    pauses = [pause(LAST, STOP + 6, True), pause(STOP + 46, STOP + 56, True)]
    assert read(signal) == (pauses, {"missing"})


def test_p_waves_alone_are_no_beats(read):
    p_waves = 0.12 * np.exp(-0.5 * ((clock(50) % 0.8 - 0.4) / 0.025) ** 2)
    signal = np.vstack([BEATING, quiet(50) + p_waves])
    assert read(signal) == ([pause(LAST, STOP + 50, True)], set())


@pytest.mark.parametrize("hertz", [50, 59.9])
def test_mains_hum_alone_is_a_lead_that_is_off(read, hertz):
    assert read(np.vstack([BEATING, quiet(15) + hum(15, hertz)])) == ([], {"flat"})


def test_hum_that_came_with_the_beats_hides_no_pause(read):
    signal = np.vstack([BEATING, quiet(15)]) + hum(STOP + 15)
    assert read(signal) == ([pause(LAST, STOP + 15, True)], set())


@pytest.mark.parametrize("counts", [[0, 1], [-1, 0, 1], [0] * 99 + [1]], ids=len)
def test_a_value_held_within_one_count_is_a_lead_that_is_off(read, counts):
    held = np.random.default_rng(0).choice(counts, (15 * FS, 2))
    beating = np.rint(200 * BEATING)
    assert read(np.vstack([beating, beating[-1] + held])) == ([], {"flat"})


def test_a_lower_gain_is_no_pause(read):
    assert read(np.vstack([BEATING, (SIGNAL - SIGNAL[0]) / 10 + BEATING[-1]])) == ([], set())


def test_the_summary_and_the_report_name_a_pause_to_the_end(tmp_path):
    analysis = fed_ecg.analyze(np.vstack([BEATING, quiet(20)]), FS)
    assert "a pause of at least 20.4" in headline(summarize(analysis))
    assert "longest at least 20.4" in fed_ecg.write_outputs(analysis, tmp_path)[-1].read_text()


def test_a_real_heart_that_stops_for_a_minute(read, mitdb):
    record = read_annotated(mitdb / "119")
    last, resumed = record.beats.times[40:42]
    signal, cut = record.recording.read(0, 60 * 360), round((last + resumed) / 2 * 360)
    still = signal[cut] + np.random.default_rng(0).normal(0, 0.01, (60 * 360, 2))
    stopped = np.vstack([signal[:cut], still, signal[cut:]])
    assert read(stopped, 360) == ([pause(last, resumed + 60, False)], set())


def test_beats_after_huge_artefacts_are_no_pause(read):
    steps = np.random.default_rng(0).normal(0, 30, (40, 2)).repeat(FS // 5, axis=0)
    assert not [p for p in read(np.vstack([steps, SIGNAL]))[0] if p[1] > 12]


def test_a_wide_smooth_rhythm_after_steep_beats_is_no_pause(read):
    phase = 2 * np.pi * 3 * clock(20)
    assert (
        read(np.vstack([BEATING, quiet(20) + 0.3 * np.sin(phase) + 0.1 * np.sin(2 * phase)]))[0]
        == []
    )


def test_coarse_counts_keep_a_slow_hearts_pauses_and_early_beats(mitdb):
    lead = read_annotated(mitdb / "232").recording.read(0, 300 * 360)[:, :1]
    fine, coarse = (fed_ecg.analyze(each, 360) for each in (lead, np.rint(lead / 0.04)))
    assert np.mean(coarse.beats.classes_at(fine.beats.times) == fine.beats.classes) > 0.97
    assert len(whole(np.rint(lead / 0.04), 360)[0]) >= len(whole(lead, 360)[0]) - 1 > 5
