"""Time a review's updates on a recording repeated to 24 hours, without the browser's drawing.

python benchmarks/review_speed.py RECORD [--hours 24]

RECORD is an annotated WFDB record. An update is all that a key sets off in the server: fitting,
classing every beat, saving, choosing the next question, and the page's new contents.
"""

import json
import resource
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
import typer

import fed_ecg
from fed_ecg.recordings.annotated import read_annotated
from fed_ecg.recordings.formats import array_recording
from fed_ecg.recordings.saved_labels import LABELS
from fed_ecg.reports.tables import table
from fed_ecg.reviewing.session import Session
from fed_ecg.reviewing.views import Views


def timed(name: str, actions: list[Callable[[], object]]) -> list[str]:
    spent = []
    for action in actions:
        start = time.process_time()
        action()
        spent.append(1000 * (time.process_time() - start))
    return [name, f"{np.median(spent):.0f}", f"{max(spent):.0f}"]


def main(record: Path, hours: float = 24) -> None:
    source = read_annotated(record)
    signal, period = source.recording.read(0, source.recording.length), source.recording.seconds
    signal = np.tile(signal, (max(1, round(hours * 3600 / period)), 1))
    with TemporaryDirectory() as folder:
        start = time.process_time()
        recording = array_recording(signal, source.recording.fs)
        session = Session(
            recording, fed_ecg.load_model(), save=lambda s: s.write(Path(folder, "l"))
        )
        views = Views(session)
        print(f"{len(session.times):,} beats, opened in {time.process_time() - start:.1f} s")

        def window(middle: float, span: float) -> None:
            json.dumps(views.window(middle - span / 2, middle + span / 2))

        def update(change: Callable[..., object], *arguments: object) -> None:
            change(*arguments)
            question = views.state()["question"]
            views.beat(question)
            window(question, 10)

        def answer() -> None:
            label = source.beats.classes_at(np.array([session.question % period]))[0]
            update(session.answer, LABELS[label], [session.question])

        largest = views.open_members(views.state()["groups"][0]["number"]).tolist()
        some = session.times[:: len(session.times) // 5]
        rows = [
            timed("answer a question", [answer] * 50),
            timed("not a beat", [partial(update, session.answer, "not a beat", [t]) for t in some]),
            timed("undo that", [partial(update, session.undo)] * len(some)),
            timed(f"label {len(largest):,} beats", [partial(update, session.answer, "N", largest)]),
            timed("answer after that", [answer] * 10),
            timed("scroll or zoom", [partial(window, some[2], 2.0**n) for n in range(1, 18)]),
        ]
    print(table(["CPU time, ms", "Median", "Longest"], rows))
    print(f"Peak memory: {resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**20:.1f} GB")


if __name__ == "__main__":
    typer.run(main)
