"""Score and time beat detection on DS2, offline, live and in electrode motion noise.

python benchmarks/detection.py --data MITDB --noise NSTDB [--live] [--xqrs]
"""

import time
from collections import Counter
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
import wfdb
from scipy.stats import trim_mean
from wfdb.processing import bxb, xqrs_detect

from fed_ecg.beats.cleaning import clean_recording
from fed_ecg.beats.detection.finder import find_beats
from fed_ecg.beats.detection.live import LiveDetector
from fed_ecg.beats.detection.network import WEIGHTS, load_detector
from fed_ecg.beats.detection.training import TRAINING_NOISE_SECONDS
from fed_ecg.graphs import Graph
from fed_ecg.parallel import use_threads
from fed_ecg.recordings.annotations import annotations_of, beats_of, read_annotations
from fed_ecg.recordings.databases import DS2
from fed_ecg.recordings.recording import Beats, Floats, N, Recording, V
from fed_ecg.recordings.wfdb_records import read_wfdb
from fed_ecg.training.tracing import trace_detector

SCORED_FROM = 300  # seconds


def holding(recording: Recording, signal: Floats) -> Recording:
    """Return the recording with other samples, in memory."""
    leads = recording.leads[: signal.shape[1]]
    return replace(recording, leads=leads, read=lambda start, stop: signal[start:stop])


def with_noise(
    recording: Recording, marks: wfdb.Annotation, em: Recording, snr: float
) -> Recording:
    """Add the test part of `em` as PhysioNet's nst does: from minute 5, 2 minutes on and 2 off.

    A lead's signal power is its squared QRS height over 8. The noise power is the variance within
    a second. Both are means without the outer 5 % at each end.
    """
    signal, fs = recording.read(0, recording.length), round(recording.fs)
    noise = em.read(round(TRAINING_NOISE_SECONDS * em.fs), em.length)
    noise = noise[: len(noise) // fs * fs]
    beats = beats_of(marks, fs)
    normal = beats.times[beats.classes == N] if (beats.classes == N).any() else beats.times
    around = np.rint(normal[1:301, None] * fs).astype(int) + np.arange(-fs // 20, fs // 20 + 1)
    height = trim_mean(np.ptp(signal[around], axis=1), 0.05)
    noise_rms = trim_mean(noise.reshape(-1, fs, 2).std(axis=1), 0.05)
    gain = height / np.sqrt(8) / noise_rms / 10 ** (snr / 20)

    clock = np.arange(len(signal)) / fs - SCORED_FROM
    on = (clock >= 0) & (clock % 240 < 120)
    played = np.concatenate([noise, noise[::-1]])[np.cumsum(on) % (2 * len(noise))]  # no jumps
    return holding(recording, signal + np.float32(gain * played))


def count(recording: Recording, marks: wfdb.Annotation, times: Floats) -> Counter[str]:
    """Match beats by the EC57 rules."""
    found = annotations_of(Beats(times, np.full(len(times), N)), recording.fs)
    start = round(SCORED_FROM * recording.fs)
    rows = bxb(marks, found, fs=recording.fs, n_frames=recording.length, start=start).counts
    return Counter(
        found=sum(sum(rows[row][:5]) for row in "NSVFQ"),
        missed=sum(sum(rows[row][5:]) for row in "NSVFQ"),
        false=sum(sum(rows[row][:5]) for row in "OX"),
        v=sum(rows["NSVFQ"[V]]),
        v_missed=sum(rows["NSVFQ"[V]][5:]),
    )


def main(
    data: Annotated[
        Path, typer.Option(help="The MIT-BIH Arrhythmia Database, or another annotated one.")
    ],
    noise: Annotated[Path | None, typer.Option(help="The Noise Stress Test Database.")] = None,
    records: str = ",".join(DS2),
    weights: Path = WEIGHTS,
    snr: Annotated[float, typer.Option(help="Signal over noise, in dB.")] = 6,
    live: Annotated[bool, typer.Option(help="Also run live, without added noise.")] = False,
    xqrs: Annotated[bool, typer.Option(help="Also run wfdb's xqrs, on the main lead.")] = False,
) -> None:
    """Print one row for each detector and condition."""
    use_threads(1)
    detector = Graph(trace_detector(load_detector(weights)))

    def offline(recording: Recording) -> Floats:
        return find_beats(recording, clean_recording(recording), detector).times

    def streamed(recording: Recording) -> Floats:
        stream = LiveDetector(recording.fs, len(recording.leads), detector)
        return np.r_[stream.push(recording.read(0, recording.length)).times, stream.finish().times]

    def main_lead(recording: Recording) -> Recording:
        return holding(recording, recording.read(0, recording.length)[:, :1])

    def stock(recording: Recording) -> Floats:
        lead = recording.read(0, recording.length)[:, 0].astype(float)
        return xqrs_detect(lead, recording.fs, verbose=False) / recording.fs

    methods: dict[str, Callable[[Recording], Floats]] = {
        "two leads": offline,
        "main lead": lambda recording: offline(main_lead(recording)),
        **({"two leads, live": streamed} if live else {}),
        **({"xqrs": stock} if xqrs else {}),
    }
    names = records.split(",")
    totals: dict[tuple[str, str], Counter[str]] = {}
    offline(read_wfdb(data / names[0]))  # imports stay out of the times
    for name in names:
        recording, marks = read_wfdb(data / name), read_annotations(data / f"{name}.atr")
        conditions = {"as recorded": holding(recording, recording.read(0, recording.length))}
        if noise:
            conditions[f"em {snr:g} dB"] = with_noise(
                recording, marks, read_wfdb(noise / "em"), snr
            )
        for condition, signal in conditions.items():
            for method, find in methods.items():
                if find is streamed and condition != "as recorded":
                    continue  # takes minutes
                began = time.process_time()
                times = find(signal)
                spent = {"microseconds": round(1e6 * (time.process_time() - began))}
                total = totals.setdefault((condition, method), Counter())
                total.update(count(recording, marks, times) + Counter(spent))

    print("| Signal | Detector | Se | +P | Missed | False | V missed | CPU s a record |")
    print("|---" * 8 + "|")
    for (condition, method), n in totals.items():
        se, ppv = (100 * n["found"] / (n["found"] + n[kind]) for kind in ("missed", "false"))
        print(
            f"| {condition} | {method} | {se:.2f} | {ppv:.2f} | {n['missed']} | {n['false']} "
            f"| {n['v_missed']} of {n['v']} | {n['microseconds'] / 1e6 / len(names):.3f} |"
        )


if __name__ == "__main__":
    typer.run(main)
