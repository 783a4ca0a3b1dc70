"""How many lone ectopic beats a short strip keeps, of those that the whole record finds.

python benchmarks/strips.py --data MITDB
"""

from collections import defaultdict
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import fed_ecg
from fed_ecg.recordings.annotated import read_annotated
from fed_ecg.recordings.databases import DS2
from fed_ecg.recordings.recording import S, V
from fed_ecg.reports.tables import table

LENGTHS = (10, 15, 30, 60, 120, 300)  # seconds
EACH = 30  # beats of a class from a record, at most
EDGE = 1.5  # seconds of a strip, at least, either side of the beat


def main(data: Annotated[Path, typer.Option(help="The MIT-BIH folder.")]) -> None:
    rng, kept = np.random.default_rng(0), defaultdict(list)
    for name in DS2:
        record = read_annotated(data / name)
        signal, fs = record.recording.read(0, record.recording.length), record.recording.fs
        beats = fed_ecg.analyze(signal, fs).beats
        is_lone = np.convolve(beats.classes > 0, np.ones(5), "same") == 1
        is_right = beats.classes == record.beats.classes_at(beats.times)
        for kind in (S, V):
            times = beats.times[is_lone & is_right & (beats.classes == kind)]
            for time in rng.permutation(times)[:EACH]:
                for seconds in LENGTHS:
                    first = max(0, round((time - rng.uniform(EDGE, seconds - EDGE)) * fs))
                    first = min(first, len(signal) - round(seconds * fs))
                    strip = fed_ecg.analyze(signal[first : first + round(seconds * fs)], fs).beats
                    kept[seconds, kind].append(strip.classes_at(time - first / fs) == kind)
    header = ["Strip, s", *(f"{c} kept of {len(kept[10, k])}, %" for c, k in (("S", S), ("V", V)))]
    rows = [[s, *(f"{100 * np.mean(kept[s, kind]):.0f}" for kind in (S, V))] for s in LENGTHS]
    print(table(header, rows))


if __name__ == "__main__":
    typer.run(main)
