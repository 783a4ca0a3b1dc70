"""The three files that an analysis leaves."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from dataclasses import replace
from itertools import count
from pathlib import Path

import numpy as np
from filelock import FileLock

from fed_ecg.analysis.result import Analysis
from fed_ecg.errors import FedEcgError
from fed_ecg.files import is_file, replacing_all, write_text, writing
from fed_ecg.recordings.annotations import write_annotations
from fed_ecg.recordings.formats import WFDB_SIGNAL_FILES
from fed_ecg.recordings.recording import CLASSES
from fed_ecg.reports.beat_table import is_beat_table, write_beat_table
from fed_ecg.reports.recording_report import recording_report
from fed_ecg.reports.strips import describe, longest

SUFFIXES = (".fed", ".csv", ".html")
LONGEST_NAME = 255  # bytes

# The page says whose outputs these are, and what the other two files held when they were written.
MARK = '<meta name="fed-ecg-{}" content="{}">\n'
MARK_BYTES = 2048


class OutputFolder:
    """Takes the outputs of several inputs. None replaces another's, an input or a person's work."""

    def __init__(self, path: Path, inputs: Sequence[Path] = ()) -> None:
        self.path = path
        self.inputs = list({_identity(file): file for file in inputs}.values())  # each once
        self._taken = set(map(_place, inputs))

    def write(
        self, analysis: Analysis, extras: Mapping[Path, Callable[[Path], None]] | None = None
    ) -> list[Path]:
        """Write the outputs under the recording's name, or under name-2 and so on if it is taken.

        `extras` are more files of this folder, with what writes each. All are written, or none.
        """
        extras = extras or {}
        with writing(f"to {self.path}"), self._locked():
            paths = self._free_paths(analysis)
            with replacing_all([*paths, *extras]) as (annotations, table, page, *drafts):
                write_annotations(annotations, analysis.beats, analysis.fs)
                write_beat_table(analysis, table)
                report = recording_report(replace(analysis, name=page.stem))
                write_text(page, _marked(report, analysis, [annotations, table]))
                for write, draft in zip(extras.values(), drafts, strict=True):
                    write(draft)
        self._taken |= set(map(_place, paths))
        return paths

    def _free_paths(self, analysis: Analysis) -> list[Path]:
        for number in count(1):
            tail = f"-{number}" * (number > 1)
            name = shortened(analysis.name, len(tail) + max(map(len, SUFFIXES))) + tail
            paths = [self.path / (name + suffix) for suffix in SUFFIXES]
            if self._taken.isdisjoint(map(_place, paths)) and _may_replace(paths, analysis):
                break
        return paths

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Two commands at once must not both find a name free."""
        self.path.mkdir(parents=True, exist_ok=True)
        with FileLock(lock := self.path / ".outputs.lock"):
            try:
                yield
            finally:
                with suppress(OSError):  # a waiting FileLock sees this, and makes a new one
                    lock.unlink()


def write_outputs(analysis: Analysis, folder: str | Path) -> list[Path]:
    """Write `<name>.fed`, `<name>.csv` and `<name>.html`, and return their paths.

    They replace only unedited outputs of the same recording, and are otherwise named `<name>-2`.
    """
    table = Path(folder, f"{analysis.name}.csv")
    if is_file(table) and not is_beat_table(table):  # it may well be the recording itself
        raise FedEcgError(f"{table} is no output of ours; choose another folder with --out")
    return OutputFolder(Path(folder)).write(analysis)


def summary(analysis: Analysis) -> str:
    """Say in a line what was found."""
    if not len(analysis.beats):
        return "no heartbeats were found; check the electrodes, --lead and the sampling rate"
    counts = zip(np.bincount(analysis.beats.classes), CLASSES, strict=False)
    classes = ", ".join(f"{number:,} {name}" for number, name in counts if number)
    lost = sum(stretch.stop - stretch.start for stretch in analysis.unreadable)
    reasons = ", ".join(sorted({stretch.reason for stretch in analysis.unreadable}))
    unreadable = f"; {lost:,.1f} s unreadable ({reasons})" if lost else ""
    paused = ""
    if pauses := [event for event in analysis.events if event.kind == "pause"]:
        how_many = "a pause of" if len(pauses) == 1 else f"{len(pauses):,} pauses, the longest"
        paused = f"; {how_many} {describe(longest(pauses))}"
    return f"{len(analysis.beats):,} beats ({classes}){paused}{unreadable}"


def shortened(name: str, room: int) -> str:
    """Cut a name so that a file's name has `room` bytes left after it."""
    while len(os.fsencode(name)) > LONGEST_NAME - room:
        name = name[:-1]
    return name


def _marked(page: str, analysis: Analysis, files: Sequence[Path]) -> str:
    marks = {
        "origin": " ".join(analysis.origin),
        "reviewed": _is_reviewed(analysis),
        **{file.suffix[1:]: _file_digest(file) for file in files},
    }
    return page.replace("<title>", "".join(MARK.format(*m) for m in marks.items()) + "<title>", 1)


def _may_replace(paths: Sequence[Path], analysis: Analysis) -> bool:
    """Tell whether the files are absent, or provably this recording's outputs as we left them."""
    *files, page = paths
    if not any(map(os.path.lexists, paths)):
        return True
    try:
        with page.open("rb") as file:
            head = file.read(MARK_BYTES).decode(errors="replace")
        marks = dict(re.findall(MARK.strip().format(r"(\w+)", '([^"]*)'), head))
        origin = tuple(marks["origin"].split())
        return (
            (origin == analysis.origin or not set(origin).isdisjoint(analysis.origin))
            and (marks["reviewed"] == "False" or analysis.reviewed is not None)
            and all(marks[f.suffix[1:]] == _file_digest(f) for f in files if f.exists())
        )
    except (OSError, KeyError):
        return False


def _is_reviewed(analysis: Analysis) -> bool:
    return analysis.reviewed is not None and bool(analysis.reviewed.any())


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _identity(file: Path) -> str:
    """A WFDB record is one input, by whichever of its files it is named."""
    is_part = file.suffix in (".hea", *WFDB_SIGNAL_FILES) and is_file(file.with_suffix(".hea"))
    return os.path.realpath(file.with_suffix("") if is_part else file)


def _place(file: Path) -> str:
    return os.path.realpath(file).casefold()
