"""Figures come only from patients that the model never saw, and compare only on the same beats."""

import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import wfdb
from cohorts import small_config, write_patients
from hypothesis import given
from hypothesis import strategies as st

import fed_ecg
from fed_ecg import FedEcgError
from fed_ecg.recordings.annotations import write_annotations
from fed_ecg.recordings.databases import DS1, DS2
from fed_ecg.recordings.fingerprints import fingerprints
from fed_ecg.recordings.formats import array_recording
from fed_ecg.recordings.recording import Beats
from fed_ecg.recordings.synthetic import FS, synthetic_patient, write_synthetic_patient

QUICK = {"pretraining": {"steps": 2}, "personal": {"steps": 2}}
SIGNAL = synthetic_patient(0, 600)[0].round(2)
RELEASED = Path(__file__).with_name("released")


def marks(signal):
    return fingerprints(array_recording(signal, FS))


def run_from(model, folder, clients=None):
    config = small_config(folder, "public", pretraining={"model": str(model)})
    return fed_ecg.run(config, clients=clients, out=folder / "from")


@pytest.fixture(scope="module")
def federation(tmp_path_factory):
    folder = tmp_path_factory.mktemp("federation")
    config = small_config(folder, **QUICK, rounds={"limit": 1, "steps": 2})
    fed_ecg.run(config, clients=write_patients(folder / "clients"), out=folder / "private")
    fed_ecg.run(config, out=folder / "synthetic")
    return folder


@given(st.integers(0, 420 * FS), st.sampled_from([[0], [1], [1, 0]]), st.floats(0.1, 1000))
def test_three_minutes_of_any_lead_in_any_unit_are_known_again(start, leads, gain):
    assert marks(gain * (SIGNAL[start : start + 180 * FS, leads] + 3)) & marks(SIGNAL)


def test_what_any_recording_may_hold_makes_no_two_alike():
    clock = np.arange(40 * FS)
    common = np.r_[9 * np.exp(-clock / 999), 0 * clock, 5 * (clock // FS % 2), np.nan * clock]
    first, second = (np.r_[common, synthetic_patient(seed, 90)[0][:, 0]] for seed in (1, 2))
    assert marks(first) and not marks(first) & marks(second)


def test_a_cut_and_renamed_lead_of_an_also_record_is_refused(tmp_path):
    write_synthetic_patient(tmp_path / "also/mine", 7, 300)
    model = fed_ecg.pretrain(small_config(tmp_path, **QUICK), also=[tmp_path / "also"])
    fed_ecg.save_model(model, tmp_path / "model")
    run_from(tmp_path / "model", tmp_path / "others", write_patients(tmp_path / "clients"))

    beats = synthetic_patient(7, 300)[1].between(61, 290)
    write_annotations(tmp_path / "clients/p1.atr", Beats(beats.times - 61, beats.classes), FS)
    part = wfdb.read_record(tmp_path / "also/mine", layout="uniform", channels=[1], start=61 * FS)
    wfdb.write_record(tmp_path / "clients/p1", part)
    with pytest.raises(FedEcgError, match=r"signal of patient .*p1 \(as a recording of --also\)"):
        run_from(tmp_path / "model", tmp_path, tmp_path / "clients")


@pytest.mark.parametrize("name", ["shared", "p0"])
def test_a_federations_models_are_refused_for_any_of_its_patients(federation, name, tmp_path):
    write_synthetic_patient(tmp_path / "clients/renamed", 101, 180)
    with pytest.raises(FedEcgError, match="has learnt from the signal"):
        run_from(federation / f"private/models/{name}.safetensors", tmp_path, tmp_path / "clients")


def test_its_public_model_is_not(federation, tmp_path):
    run_from(federation / "private/models/public.safetensors", tmp_path, federation / "clients")


def test_a_shared_model_identifies_public_patients_only(federation, tmp_path):
    public, shared, own = (
        fed_ecg.load_model(federation / f"private/models/{name}.safetensors").fingerprints
        for name in ("public", "shared", "p0")
    )
    assert shared == public and len(own) == 1
    copy = shutil.copy(federation / "synthetic/models/shared.safetensors", tmp_path)
    with pytest.raises(FedEcgError, match="has learnt from the signal"):
        run_from(copy, tmp_path)


def test_personal_and_reviewed_models_are_refused_for_their_patient(tmp_path):
    clients = write_patients(tmp_path / "clients", count=1)
    fed_ecg.save_model(fed_ecg.personalize(clients / "p0"), tmp_path / "personal.safetensors")
    fed_ecg.review(clients / "p0", tmp_path, oracle="atr", budget=2)
    for name in ("personal", "p0"):
        with pytest.raises(FedEcgError, match="its own patient"):
            run_from(tmp_path / f"{name}.safetensors", tmp_path, clients)


def test_a_released_model_is_refused_for_a_record_that_it_names(tmp_path):
    with pytest.raises(FedEcgError, match="named synthetic-0002"):
        run_from(RELEASED / "default.safetensors", tmp_path)
    run_from(RELEASED / "default.safetensors", tmp_path, write_patients(tmp_path / "clients"))


def test_the_packaged_model_knows_ds1_and_svdb_and_has_not_seen_ds2():
    known = set(fed_ecg.load_model().fingerprints)
    assert known > {*DS1, "800", "893"} and known.isdisjoint(DS2)


@pytest.mark.parametrize("as_released", [False, True])
def test_the_packaged_model_is_refused_for_ds1_under_any_name(mitdb, tmp_path, as_released):
    model = fed_ecg.load_model()
    released = replace(model, fingerprints={}, trained_on=f"public records {', '.join(DS1)}")
    fed_ecg.save_model(released if as_released else model, tmp_path / "m")
    wfdb.write_record(tmp_path / "new", wfdb.read_record(mitdb / "114", layout="uniform"))
    shutil.copy(mitdb / "114.atr", tmp_path / "new.atr")
    with pytest.raises(FedEcgError, match="as 114"):
        run_from(tmp_path / "m", tmp_path, tmp_path)


@pytest.mark.parametrize("settings", [{"model": "start.safetensors"}, {"steps": 0}])
def test_pretrain_never_returns_a_model_that_it_did_not_train(tmp_path, settings):
    fed_ecg.save_model(fed_ecg.load_model(), tmp_path / "start.safetensors")
    with pytest.raises(FedEcgError, match="nothing would be trained"):
        fed_ecg.pretrain(small_config(tmp_path, pretraining=settings))


@pytest.mark.parametrize(
    "patients", [{"train_minutes": 1}, {"test_minutes": 1}, {"test_from_minute": 2}, {"count": 2}]
)
def test_compare_refuses_different_beats_before_any_run(tmp_path, patients):
    configs = [small_config(tmp_path, "public"), small_config(tmp_path, "local", patients=patients)]
    with pytest.raises(FedEcgError, match="would score different beats"):
        fed_ecg.compare(configs, [0], out=tmp_path / "out")
    assert not (tmp_path / "out").exists()


def test_compare_takes_fewer_labels_for_the_same_beats(tmp_path):
    fewer = {"train_minutes": 1, "test_from_minute": 1.5}
    configs = [
        small_config(tmp_path, "public", **QUICK),
        small_config(tmp_path, "local", **QUICK, patients=fewer),
    ]
    assert len(fed_ecg.compare(configs, [0], out=tmp_path / "out")["configs"]) == 2
