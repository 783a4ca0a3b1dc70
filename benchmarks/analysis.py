"""Score `analyze`, `personalize` and `monitor` on DS2, from the raw signal.

python benchmarks/analysis.py --data MITDB [--out DIR]
"""

from collections import defaultdict
from dataclasses import replace
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import fed_ecg
from fed_ecg.analysis.classify import classify
from fed_ecg.analysis.updates import BeatUpdate
from fed_ecg.beats.prepare import prepare
from fed_ecg.model.model import Model
from fed_ecg.recordings.annotated import AnnotatedRecord, read_annotated
from fed_ecg.recordings.annotations import write_annotations
from fed_ecg.recordings.databases import DS2
from fed_ecg.recordings.recording import CLASSES, Beats, Integers, Recording
from fed_ecg.reports.tables import percent, table
from fed_ecg.scoring.ec57 import confusion_matrix, figures

SCORED_FROM = 300  # seconds
WARM_UP = 60  # seconds that the monitor hears before those
CHUNK = 0.05  # seconds, and so the resolution of the measured delay


def at_reference_positions(record: AnnotatedRecord, model: Model) -> Beats:
    times = record.beats.times
    prepared = replace(prepare(record.recording, model.features), times=times, unreadable=[])
    named = classify(model, prepared).named
    return Beats(times, named.classes)[named.is_beat]


def monitored(recording: Recording, model: Model, stop: int, delays: list[float]) -> Beats:
    """Stream the samples up to `stop` and a little past it, and note each beat's delay."""
    fs, origin = recording.fs, SCORED_FROM - WARM_UP
    signal = recording.read(round(origin * fs), min(stop + round(4 * fs), recording.length))
    monitor, size, beats = fed_ecg.Monitor(fs, signal.shape[1], model), round(CHUNK * fs), []
    for end in range(size, len(signal) + size, size):
        updates = monitor.push(signal[end - size : end])
        updates += monitor.finish() if end >= len(signal) else []
        for beat in updates:
            if isinstance(beat, BeatUpdate):
                beats.append((origin + beat.time_s, CLASSES.index(beat.beat_class)))
                delays.append(end / fs - beat.time_s)
    return Beats(*map(np.array, zip(*beats, strict=True)))


def scores(matrices: dict[str, Integers]) -> str:
    header = ["Method", "Beats", "Errors", "QRS Se", "QRS +P"]
    header += [f"{name} {rate}" for name in "SV" for rate in ("Se", "+P", "F1")]
    rows = [
        [name, f"{found['beats']:,}", f"{found['errors']:,}"]
        + [f"{found['QRS'][rate]:.2f}" for rate in ("se", "ppv")]
        + [percent(value) for name in "SV" for value in found[name].values()]
        for name, found in zip(matrices, map(figures, matrices.values()), strict=True)
    ]
    return table(header, rows)


def main(
    data: Annotated[Path, typer.Option(help="The MIT-BIH folder, or another annotated one.")],
    records: str = ",".join(DS2),
    model: Annotated[Path | None, typer.Option(help="Default: the packaged model.")] = None,
    live_minutes: Annotated[float, typer.Option(help="Scored live in each record.")] = 26,
    out: Annotated[Path | None, typer.Option(help="Keep each row's annotations here.")] = None,
) -> None:
    """Print the figures after minute 5, then those of `monitor` and `analyze` on the same beats."""
    public, delays = fed_ecg.load_model(model), []
    whole, live = defaultdict(int), defaultdict(int)
    for name in records.split(","):
        record = read_annotated(data / name)
        recording, fs = record.recording, record.recording.fs
        main_lead = recording.read(0, recording.length)[:, 0]
        personal = fed_ecg.personalize(recording, record.beats, model=public)
        personal_one = fed_ecg.personalize(main_lead, record.beats, model=public, fs=fs)
        first = fed_ecg.analyze(recording, model=public)
        rows = {
            "No labels": first.beats,
            "No labels, reference positions": at_reference_positions(record, public),
            "No labels, one lead": fed_ecg.analyze(main_lead, fs, model=public).beats,
            "5 minutes": fed_ecg.analyze(recording, model=personal).beats,
            "5 minutes, reference positions": at_reference_positions(record, personal),
            "5 minutes, one lead": fed_ecg.analyze(main_lead, fs, model=personal_one).beats,
        }
        span = range(round(SCORED_FROM * fs), recording.length)
        for row, beats in rows.items():
            whole[row] += confusion_matrix(record.annotations, beats, fs, span)
            if out:
                folder = out / row.lower().replace(",", "").replace(" ", "-")
                write_annotations(folder / f"{name}.fed", beats, fs)
        if live_minutes:
            span = span[: round(live_minutes * 60 * fs)]
            streamed = monitored(recording, public, span.stop, delays)
            for row, beats in {"`analyze`": first.beats, "`monitor`": streamed}.items():
                live[row] += confusion_matrix(record.annotations, beats, fs, span)

    print(scores(whole))
    if live_minutes:
        print(f"\nNo labels, minutes 5 to {min(5 + live_minutes, recording.seconds / 60):.3g}:\n")
        print(scores(live))
        print(f"\nA beat's delay: median {np.median(delays):.2f} s, longest {max(delays):.2f} s.")


if __name__ == "__main__":
    typer.run(main)
