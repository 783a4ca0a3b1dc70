"""A seeded cohort of synthetic patients, for the demo and for tests. Nothing here is real ECG."""

from pathlib import Path

import numpy as np
import wfdb

from fed_ecg.cache import cache_folder, digest
from fed_ecg.files import writing
from fed_ecg.recordings.annotations import write_annotations
from fed_ecg.recordings.recording import Beats, F, Floats, N, S, V

FS = 250
LEADS = ("II", "V1")

# A wave is a Gaussian bump: its time from the R peak (s), its width (s), its height in each lead (mV).
NORMAL_WAVES = np.array(
    [
        [-0.170, 0.024, 0.14, 0.07],  # P
        [-0.028, 0.009, -0.12, 0.20],  # Q
        [0.000, 0.011, 1.10, -0.35],  # R
        [0.028, 0.011, -0.25, -0.70],  # S
        [0.260, 0.052, 0.28, 0.10],  # T
    ]
)
VENTRICULAR_WAVES = np.array(
    [
        [-0.005, 0.030, 1.30, 0.90],
        [0.065, 0.030, -0.45, -0.30],
        [0.270, 0.065, -0.45, -0.30],
    ]
)
# Beats from above the ventricles can be wide too, when a bundle branch fails to conduct them. These
# waves then take the place of the QRS and T waves of some beats of a class: on time, or premature.
WIDE_WAVES = {
    N: np.array([[-0.01, 0.014, -0.9, 0.8], [0.05, 0.022, 0.9, -1.0], [0.28, 0.06, -0.3, 0.4]]),
    S: np.array([[-0.01, 0.012, 0.7, 0.4], [0.05, 0.026, -0.8, 1.2], [0.27, 0.06, 0.3, -0.4]]),
}
WIDE_SHARE = {N: 0.08, S: 0.8}
PREMATURITY = {N: 1.0, S: 0.68, V: 0.66, F: 0.92}  # the interval before a beat, in sinus intervals
PAUSE = {N: 1.0, S: 1.08, V: 1.34, F: 1.08}  # and the one after it


def synthetic_patient(
    seed: int, seconds: float, fs: float = FS, wide_from: float | None = None
) -> tuple[Floats, Beats]:
    """Return two leads in mV, and the beats, of a patient with their own rate, shapes and ectopy.

    With `wide_from`, the patient has one kind of WIDE_WAVES all along, and both from that second on.
    """
    rng = np.random.default_rng(seed)
    normal, ventricular = _vary(NORMAL_WAVES, rng), _vary(VENTRICULAR_WAVES, rng)
    ventricular[:, 2:] *= rng.choice([-1, 1], size=2)
    atrial = normal.copy()
    atrial[0] *= [0.8, 1, -0.6, -0.6]  # an ectopic P wave
    fusion = np.vstack([normal * [1, 1, 0.6, 0.6], ventricular * [1, 1, 0.4, 0.4]])
    waves = {N: normal, S: atrial, V: ventricular, F: fusion}

    beats = _rhythm(seconds, rng)
    clock = np.arange(round(seconds * fs)) / fs
    wander = 0.1 * np.sin(2 * np.pi * clock[:, None] * rng.uniform(0.1, 0.3, 2))
    signal = wander + rng.normal(0, rng.uniform(0.005, 0.025), wander.shape)
    shapes = [waves[kind] for kind in beats.classes]
    if wide_from is not None:
        for turn, (kind, share) in enumerate(WIDE_SHARE.items()):
            since = 0 if seed % len(WIDE_SHARE) == turn else wide_from
            wide = np.vstack([waves[kind][:1], _vary(WIDE_WAVES[kind], rng)])
            for index in np.flatnonzero((beats.classes == kind) & (beats.times >= since)):
                shapes[index] = wide if rng.random() < share else shapes[index]
    for time, shape in zip(beats.times, shapes, strict=True):
        near = slice(max(0, round((time - 0.35) * fs)), round((time + 0.6) * fs))
        centre, width, heights = shape[:, 0], shape[:, 1], shape[:, 2:]
        bumps = np.exp(-0.5 * ((clock[near, None] - time - centre) / width) ** 2)
        signal[near] += bumps @ heights * rng.normal(1, 0.04)
    return signal.astype(np.float32), Beats(np.rint(beats.times * fs) / fs, beats.classes)


def write_synthetic_patient(
    record: Path, seed: int, seconds: float, wide_from: float | None = None
) -> None:
    """Write one synthetic patient as an annotated WFDB record."""
    signal, beats = synthetic_patient(seed, seconds, FS, wide_from)
    write_annotations(record.with_name(f"{record.name}.atr"), beats, FS)
    wfdb.write_signals(
        record,
        signal,
        fs=FS,
        kind="physical",
        formats="16",
        channel_names=LEADS,
        units=["mV", "mV"],
        comments=["Synthetic ECG, not a recording of a person"],
    )


def synthetic_records(seeds: range, minutes: float, wide_from: float | None = None) -> list[Path]:
    """Return the records of some synthetic patients, which are written to the cache once."""
    folder = cache_folder() / "synthetic" / digest(Path(__file__).read_bytes(), minutes, wide_from)
    records = [folder / f"synthetic-{seed:04}" for seed in seeds]
    for seed, record in zip(seeds, records, strict=True):
        if not record.with_suffix(".hea").exists():
            with writing(record):
                write_synthetic_patient(record, seed, minutes * 60, wide_from)
    return records


def _vary(waves: Floats, rng: np.random.Generator) -> Floats:
    stretch = rng.uniform(0.85, 1.2)
    return waves * [stretch, stretch, 1, 1] * rng.lognormal(0, [0.05, 0.1, 0.3, 0.3], waves.shape)


def _rhythm(seconds: float, rng: np.random.Generator) -> Beats:
    sinus = 60 / rng.uniform(55, 90)
    shares = rng.uniform([0.02, 0.03, 0.01], [0.08, 0.12, 0.03])
    times, classes = [0.5], [N]
    while times[-1] < seconds - 0.5:
        kind = int(rng.choice([N, S, V, F], p=[1 - shares.sum(), *shares])) * (classes[-1] == N)
        breathing = 1 + 0.04 * np.sin(1.5 * times[-1]) + rng.normal(0, 0.015)
        times.append(times[-1] + sinus * breathing * PREMATURITY[kind] * PAUSE[classes[-1]])
        classes.append(kind)
    return Beats(np.array(times[:-1]), np.array(classes[:-1]))
