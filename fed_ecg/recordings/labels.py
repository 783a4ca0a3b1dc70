"""A person's beat labels: WFDB annotations, a table of times and classes, or a review's."""

import re
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd

from fed_ecg.errors import FedEcgError
from fed_ecg.recordings.annotations import CLASS_OF_SYMBOL, beats_of, read_annotations
from fed_ecg.recordings.fingerprints import signal_digests
from fed_ecg.recordings.leads import words
from fed_ecg.recordings.recording import (
    CLASSES,
    SAME_BEAT,
    Beats,
    Cover,
    Floats,
    Labels,
    N,
    Q,
    Recording,
)
from fed_ecg.recordings.rhythm_labels import rhythms_of
from fed_ecg.recordings.saved_labels import SavedLabels
from fed_ecg.recordings.text import tables
from fed_ecg.recordings.wfdb_records import record_stem

Labelled = tuple[Recording, Labels]

NO_LABELS = Labels(np.empty(0), np.empty(0, int))
SLOWEST = 1.7  # seconds; labels that are usually further apart skip beats
HOLE = 10  # seconds without a label that are no longer a pause
OVERHANG = 1  # seconds by which labels may outlast their recording

TABLE_SUFFIXES = (".csv", ".tsv", ".txt")
NO_BEAT = {"", *'+~|"x![]()^=@*'}  # WFDB's marks for rhythm, noise and the like
CLASS_NAMES = (
    "n normal",
    "s supraventricular sveb sve sves pac apc",
    "v ventricular veb ve ves pvc vpc",
    "f fusion",
    "q paced unknown unclassified",
)
CLASS_OF_NAME = {name: index for index, names in enumerate(CLASS_NAMES) for name in names.split()}
CLASS_HEADERS = {"class", "label", "symbol", "type", "annotation", "klasse"}
TIME_HEADERS = {"time", "t", "timestamp", "seconds", "zeit"}
SAMPLE_HEADERS = {"sample", "samples", "index"}


def read_labels(source: str | Path, recording_path: Path, fs: float) -> Labels:
    """Read labels from a file, or from an annotator such as "atr" beside the recording."""
    path = Path(source)
    if not path.is_file():
        if not re.fullmatch(r"\.?\w+", str(source)):
            raise FedEcgError(f"there is no label file {path}; check the path")
        path = Path(f"{record_stem(recording_path)}.{str(source).lstrip('.')}")
    try:
        if path.suffix.lower() == ".json":
            labels = SavedLabels.read(path).beats()
        elif _is_table(path):
            labels = _read_table(path, fs)
        else:
            beats = beats_of(read_annotations(path), fs)
            labels = Labels(beats.times, beats.classes)
    except OSError as error:
        raise FedEcgError(f"cannot read {path}: {error.strerror}") from error
    if not len(labels):
        raise FedEcgError(f"{path} labels no beat; give rows of time_s,class such as 12.48,V")
    return labels


def merged_labels(paths: Sequence[Path], recording: Recording) -> Labels:
    """Check label files against their recording, and join them. At one beat, a later file wins."""
    merged = NO_LABELS
    for path in paths:
        try:
            labels = _fitting_labels(path, recording)
        except OSError as error:
            raise FedEcgError(f"cannot read {path}: {error.strerror}; check the file") from error
        merged = _overlaid(merged, labels)
        # A review's answers may lie close together and still skip beats.
        if labels.cover is not Cover.BEATS and marks_every_beat(merged, recording.seconds):
            merged = replace(merged, cover=Cover.RECORDING)
    return merged


def marks_every_beat(labels: Beats, seconds: float) -> bool:
    """Tell whether labels run from start to end at a heart's pace, and aren't all ectopic."""
    between = np.diff(np.r_[0, labels.times, seconds])
    return bool(
        max(between[0], between[-1]) < min(HOLE, 2 + seconds / 100)
        and np.median(between) < SLOWEST
        and between[between > HOLE].sum() < seconds / 5
        and np.isin(labels.classes, (N, Q)).any()
    )


def _fitting_labels(path: Path, recording: Recording) -> Labels:
    if path.suffix.lower() == ".json":
        labels = SavedLabels.read(path).beats()
        if set(labels.signals).isdisjoint(signal_digests(recording)):
            raise FedEcgError(
                f"{path} was made on another signal than that of {recording.name}; give the --fs"
                " and --lead of that review, or move the file away"
            )
    elif _is_table(path):
        labels = read_labels(path, path, recording.fs)
    else:
        return _annotated(path, recording)
    _check_end(path, np.r_[labels.times, labels.not_beats], recording)
    return labels


def _annotated(path: Path, recording: Recording) -> Labels:
    annotations = read_annotations(path)
    _check_end(path, annotations.sample / (annotations.fs or recording.fs), recording)
    beats = beats_of(annotations, recording.fs)
    rhythms = rhythms_of(annotations, recording.fs, recording.seconds)
    if any(each.rhythm in ("VT", "VF") for each in rhythms) and (beats.classes == N).all():
        beats = NO_LABELS  # such a heart has ventricular beats, so here N only means "a beat"
    return Labels(beats.times, beats.classes, rhythms=rhythms)


def _check_end(path: Path, times: Floats, recording: Recording) -> None:
    if (last := times.max(initial=0)) > recording.seconds + OVERHANG:
        raise FedEcgError(
            f"{path} goes on to {last:g} s, but {recording.name} ends at {recording.seconds:g} s;"
            " give this recording's labels, timed from its start"
        )


def _overlaid(under: Labels, over: Labels) -> Labels:
    """Let each of the labels `over` replace the nearest of those `under`, if it is the same beat."""
    marks = np.r_[over.times, over.not_beats]
    kept = under[_untouched(under.times, marks)]
    times, classes = np.r_[kept.times, over.times], np.r_[kept.classes, over.classes]
    order = np.argsort(times, kind="stable")
    not_beats = np.union1d(under.not_beats[_untouched(under.not_beats, marks)], over.not_beats)
    cover = under.cover if len(under) else over.cover
    rhythms = over.rhythms or under.rhythms
    return Labels(times[order], classes[order], cover, not_beats, rhythms=rhythms)


def _untouched(times: Floats, marks: Floats) -> np.ndarray:
    untouched = np.ones(len(times), bool)
    if len(times):
        nearest = np.searchsorted((times[1:] + times[:-1]) / 2, marks)
        untouched[nearest[np.abs(times[nearest] - marks) <= SAME_BEAT]] = False
    return untouched


def _is_table(path: Path) -> bool:
    return path.is_file() and (
        path.suffix.lower() in TABLE_SUFFIXES or b"\0" not in path.read_bytes()
    )


def _read_table(path: Path, fs: float) -> Labels:
    lines = tables.read_lines(path)
    separator = tables.find_separator([line for line in lines if re.search(r"\d", line)][-200:])
    rows = {n: cells for n, line in enumerate(lines, 1) if (cells := tables.split(line, separator))}
    header_line, time, label, unit = _find_columns(rows, fs)
    rows = {
        number: cells + [""] * max(time, label)
        for number, cells in rows.items()
        if number > header_line and not re.match(r"#(\s|$)", cells[0])
    }
    if separator == "," and label == time + 1:  # 1,5,N is a time with a decimal comma
        for cells in rows.values():
            if cells[time].isdigit() and cells[label].isdigit() and cells[label + 1].isalpha():
                cells[time : label + 1] = [f"{cells[time]}.{cells[label]}"]
    table = pd.DataFrame(
        [(cells[time], cells[label]) for cells in rows.values()], list(rows), ["time", "label"], str
    )
    table = table[~table["label"].isin(NO_BEAT)]
    times, classes = _seconds(table["time"], unit), _classes(table["label"])

    def refuse(wrong: np.ndarray, cause: str) -> None:
        if wrong.any():
            raise FedEcgError(f"line {table.index[wrong.argmax()]} of {path} {cause}")

    refuse(~(times >= 0), "has no time; give the seconds from the recording's start, such as 12.48")
    refuse(np.isnan(classes), f"has an unknown class; use {', '.join(CLASSES)} or a WFDB symbol")
    times, first, same = np.unique(times, return_index=True, return_inverse=True)
    refuse(classes != classes[first][same], "gives a second class for the same time; keep one")
    return Labels(times, classes[first].astype(int))


def _find_columns(rows: dict[int, list[str]], fs: float) -> tuple[int, int, int, float]:
    """Return the header's line, the columns of time and class, and the seconds in a time's unit."""
    for number, cells in rows.items():
        names = [set(words(cell)) for cell in cells if cell != "#"]  # rdann prints "Sample #"
        label, time, sample = (
            next((column for column, name in enumerate(names) if name & wanted), None)
            for wanted in (CLASS_HEADERS, TIME_HEADERS, SAMPLE_HEADERS)
        )
        if label is not None and time not in (None, label):
            return number, time, label, tables.time_unit(cells[time]) or 1
        if label is not None and sample not in (None, label):
            return number, sample, label, 1 / fs
        if len(cells) > 1 and (
            tables.NUMBER.fullmatch(cells[0]) or tables.CLOCK.fullmatch(cells[0])
        ):
            above = next((rows[n][0] for n in reversed(rows) if n < number), "")
            counts = set(words(above)) & SAMPLE_HEADERS
            return number - 1, 0, 1, 1 / fs if counts else tables.time_unit(above) or 1
    return max(rows, default=0), 0, 1, 1


def _seconds(cells: pd.Series, unit: float) -> Floats:
    seconds = tables.numbers(cells.str.removesuffix("s")) * unit
    is_clock = cells.str.fullmatch(tables.CLOCK).to_numpy(bool)
    seconds[is_clock] = tables.clock_seconds(cells[is_clock])
    return seconds


def _classes(cells: pd.Series) -> Floats:
    """Read n and f as our classes N and F, unless the table is plainly in WFDB's symbols."""
    used = set(cells)
    in_symbols = used <= set(CLASS_OF_SYMBOL) and bool(used - set("NSVFQnf"))
    in_symbols = in_symbols and ("n" not in used or bool(used & set("NLR")))
    by_name, by_symbol = cells.str.lower().map(CLASS_OF_NAME), cells.map(CLASS_OF_SYMBOL)
    return (by_symbol if in_symbols else by_name.fillna(by_symbol)).to_numpy(float)
