"""WFDB annotations, in and out.

wfdb takes half a second to import, so only the functions that call it do.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fed_ecg.errors import FedEcgError
from fed_ecg.files import replacing
from fed_ecg.recordings.recording import CLASSES, Beats

if TYPE_CHECKING:
    from wfdb import Annotation

SYMBOLS = ("NLRBej", "AaJSn", "VrE", "F", "/fQ?")  # of each class, in the order of CLASSES
CLASS_OF_SYMBOL = {symbol: index for index, group in enumerate(SYMBOLS) for symbol in group}


def read_annotations(path: Path) -> Annotation:
    """Read an annotation file such as `100.atr`, with its rhythm and noise marks."""
    import wfdb

    if not path.is_file():
        raise FedEcgError(f"record {path.stem} is not annotated: there is no {path}")
    if not path.read_bytes().endswith(b"\0\0"):  # wfdb reads a cut file without complaint
        raise FedEcgError(f"{path} is truncated or is no WFDB annotation file; copy it again")
    try:
        return wfdb.read_annotations(path)
    except (ValueError, IndexError) as error:
        raise FedEcgError(f"{path} is no readable WFDB annotation file: {error}") from error


def beats_of(annotations: Annotation, fs: float) -> Beats:
    """Keep the annotations that are beats. `fs` applies where the file states no rate."""
    classes = np.array([CLASS_OF_SYMBOL.get(symbol, -1) for symbol in annotations.symbol], int)
    is_beat = classes >= 0
    return Beats(annotations.sample[is_beat] / (annotations.fs or fs), classes[is_beat])


def annotations_of(beats: Beats, fs: float) -> Annotation:
    """Turn beats into annotations with the symbols N, S, V, F and Q."""
    import wfdb

    samples = np.rint(beats.times * fs).astype(np.int64)
    return wfdb.Annotation("beats", "fed", samples, [CLASSES[c] for c in beats.classes], fs=fs)


def write_annotations(path: Path, beats: Beats, fs: float) -> None:
    """Write beats as a WFDB annotation file, with sample numbers at `fs`."""
    _write(path, annotations_of(beats, fs))


def write_rhythm_changes(path: Path, changes: Sequence[tuple[int, str]], fs: float) -> None:
    """Write a "+" at each sample number, with its note, such as "(AFIB"."""
    import wfdb

    samples, notes = np.array([sample for sample, _ in changes]), [note for _, note in changes]
    _write(
        path, wfdb.Annotation("rhythm", "fed", samples, ["+"] * len(notes), aux_note=notes, fs=fs)
    )


def _write(path: Path, annotations: Annotation) -> None:
    import wfdb

    with replacing(path) as draft:
        plain = draft.with_name("plain.fed")  # wfdb refuses names with spaces or dots
        wfdb.write_annotations(plain, annotations)
        plain.replace(draft)
