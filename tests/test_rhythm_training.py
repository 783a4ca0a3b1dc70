"""From public databases, in miniature and synthetic, to a trained rhythm network."""

from functools import partial

import numpy as np
import pytest
import torch
import wfdb
from hearts import fibrillation, with_af, with_vf

import fed_ecg
from fed_ecg.beats.features.sets import OUTLINED
from fed_ecg.beats.prepare import prepare
from fed_ecg.config import Schedule, load_config
from fed_ecg.recordings.annotations import write_annotations, write_rhythm_changes
from fed_ecg.recordings.databases import DATABASES
from fed_ecg.recordings.formats import array_recording
from fed_ecg.recordings.public import NO_LABELS, read_database, read_timings
from fed_ecg.recordings.recording import Alarm
from fed_ecg.recordings.synthetic import FS, synthetic_patient, write_synthetic_patient
from fed_ecg.training import packaged
from fed_ecg.training.rhythms import learning, pools
from fed_ecg.training.rhythms.examples import example, timing_example
from fed_ecg.training.rhythms.pools import Pool

SINUS, BEATS = synthetic_patient(0, 330)


def write(record, signal, names=("II", "V")):
    names = names[: signal.shape[1]]
    units = ["mV"] * len(names)
    options = {"kind": "physical", "formats": "16", "channel_names": names, "units": units}
    wfdb.write_signals(record, signal, fs=FS, **options)


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    data = tmp_path_factory.mktemp("data")
    for name in DATABASES:
        (data / name).mkdir(parents=True)
    for seed, record in enumerate(("mitdb/101", "mitdb/102", "svdb/800", "cudb/cu01")):
        write_synthetic_patient(data / record, seed, 60)
    marks = wfdb.Annotation("cu01", "atr", np.array([FS, 50 * FS]), ["N", "["], fs=FS)
    wfdb.write_annotations(data / "cudb/cu01.atr", marks)
    (data / "mitdb/100.hea").write_text("DS2 must not be read")
    write(data / "vfdb/418", with_vf(15, 30, 40))
    write_rhythm_changes(data / "vfdb/418.atr", [(0, "(N"), (15 * FS, "(VF"), (30 * FS, "(N")], FS)
    write(data / "noise/em", np.random.default_rng(0).normal(size=(60 * FS, 2)))
    write(data / "strips/A1", with_af(0, 0, 30)[:, :1])
    write(data / "strips/A2", with_af(0, 30, 30)[:, :1])
    (data / "strips/REFERENCE.csv").write_text("A1,N\nA2,A\n")
    alarming = np.column_stack([np.sin(np.arange(len(SINUS)) / 40), SINUS, np.ones(len(SINUS))])
    write(data / "alarms/a1s", alarming[: 300 * FS], ("PLETH", "II", "V", "ABP"))
    alarming[290 * FS : 300 * FS, 1:3] = fibrillation(10)
    write(data / "alarms/f2l", alarming, ("PLETH", "II", "V", "ABP"))
    (data / "alarms/ALARMS").write_text("a1s,Asystole,0\nf2l,Ventricular_Flutter_Fib,1\n")
    for folder in (data / "timings").iterdir():
        (folder / "t.hea").write_text(f"t 0 {FS}\n")
        write_annotations(folder / "t.atr", BEATS, FS)
    return data


def test_an_alarm_is_the_ecg_of_the_minute_before_it(data):
    (short, false), (long, true) = read_database("alarms", data)
    assert (false.alarm, true.alarm) == (Alarm(60, "asystole", False), Alarm(60, "VF", True))
    assert short.leads == long.leads == ("II", "V") and short.seconds == long.seconds == 60
    np.testing.assert_allclose(short.read(0, short.length), SINUS[240 * FS : 300 * FS], atol=0.01)
    np.testing.assert_allclose(long.read(50 * FS, long.length), fibrillation(10), atol=0.01)


def test_each_database_gives_the_labels_that_it_has(data):
    assert [labels.finding for _, labels in read_database("strips", data)] == ["normal", "AF"]
    [(_, stretches)], [(_, cudb)] = read_database("vfdb", data), read_database("cudb", data)
    assert stretches.rhythms == ((0, 15, "other"), (15, 30, "VF"), (30, 40, "other"))
    assert len(stretches) == len(cudb) == 0
    [(recording, beats)] = read_database("mitdb", data, ["102"])
    assert recording.name == "102" and len(beats) > 50 and not beats.rhythms
    [timings] = read_timings("nsrdb", data)
    assert len(timings) == len(BEATS) and [each.rhythm for each in timings.rhythms] == ["other"]


def test_a_database_without_its_table_is_named(tmp_path):
    (tmp_path / "strips").mkdir()
    write(tmp_path / "strips/A1", SINUS[:FS])
    with pytest.raises(fed_ecg.FedEcgError, match=r"no REFERENCE\.csv"):
        read_database("strips", tmp_path)


def example_of(recording, labels):
    prepared = prepare(recording, OUTLINED)
    return example(prepared.signal, prepared.times, prepared.unreadable, labels)


def loss(weights, stream, track):
    length = max(len(track.inputs), learning.ALARM_TICKS)
    batch = learning._batch([track], length, stream, np.random.default_rng(0))
    with torch.no_grad():
        logits = learning.network_of(weights)(stream, batch.inputs, batch.present)
    of_stream = learning.beats_loss if stream == "beats" else learning.waves_loss
    return float(of_stream(batch, *(each.log_softmax(-1) for each in logits)))


@pytest.mark.parametrize(
    ("pool", "database", "stream"),
    [
        (Pool.BEATS, "svdb", "beats"),
        (Pool.STRETCHES, "vfdb", "beats"),
        (Pool.STRETCHES, "vfdb", "waves"),
        (Pool.FINDINGS, "strips", "beats"),
        (Pool.ALARMS, "alarms", "waves"),
        (Pool.TIMINGS, "nsrdb", "beats"),
    ],
)
def test_a_few_steps_lower_the_loss_from_each_kind_of_label(data, pool, database, stream):
    rng, start = np.random.default_rng(0), learning.initial_weights(0)
    if pool is Pool.TIMINGS:
        made = timing_example(read_timings(database, data)[0], rng)
    else:
        made = example_of(*read_database(database, data)[-1])
    schedule = Schedule(steps=25, learning_rate=0.002)
    trained = learning.train_stream(start, stream, {pool: [made]}, schedule, rng)
    assert trained.keys() == {name for name in start if f".{stream}." in name}
    track = made.beats if stream == "beats" else made.ticks
    assert loss(start | trained, stream, track) < 0.8 * loss(start, stream, track)


def test_a_recording_without_labels_costs_nothing():
    labels = NO_LABELS
    made, start = example_of(array_recording(SINUS[:5000], FS), labels), learning.initial_weights(0)
    losses = loss(start, "beats", made.beats), loss(start, "waves", made.ticks)
    assert losses == pytest.approx((0, 0), abs=1e-4)


def test_rebuild_gives_a_whole_model_that_its_seed_decides(data, tmp_path, monkeypatch):
    monkeypatch.setattr(packaged, "DS1", ["101"])
    monkeypatch.setattr(packaged, "PACED", ["102"])
    brief = partial(load_config, pretraining={"steps": 5, "remixes": 1})
    monkeypatch.setattr(packaged, "load_config", brief)
    monkeypatch.setattr(packaged, "Supplies", partial(pools.Supplies, remixes=2))
    monkeypatch.setattr(pools, "TIMING_EXAMPLES", 4)
    for stream in learning.SCHEDULES:
        monkeypatch.setitem(learning.SCHEDULES, stream, Schedule(steps=2))
    fed_ecg.save_model(fed_ecg.rebuild(data), tmp_path / "model")
    model, start = fed_ecg.load_model(tmp_path / "model"), learning.initial_weights(0)
    assert model.rhythm.keys() == start.keys() and set(model.fingerprints) >= {"101", "102", "800"}
    assert not any(np.array_equal(model.rhythm[name], start[name]) for name in start)
    assert fed_ecg.analyze(data / "svdb/800", model=model).probabilities.shape[1] == 5
    np.testing.assert_equal(fed_ecg.rebuild(data).weights, model.weights)
