"""Beat-by-beat comparison, and the figures of its confusion matrix."""

from copy import copy
from typing import Any

import numpy as np
import wfdb

from fed_ecg.recordings.annotations import annotations_of
from fed_ecg.recordings.recording import CLASSES, Beats, F, Integers, N, Q, S, V

ROWS = "NSVFQOX"  # O and X: no beat there, outside and inside a shutdown
BEATS = slice(len(CLASSES))
EXCUSED = {N: [], S: [Q], V: [F, Q], F: [Q]}  # true classes that make no false call of a class


def confusion_matrix(
    reference: wfdb.Annotation, found: Beats, fs: float, span: range, escape_as_s: bool = False
) -> Integers:
    """Count the beats in a span of samples: reference classes in rows, found ones in columns.

    Escape beats (e, j) are N, as in the DS1/DS2 literature, or S, as in PhysioNet's bxb.
    """
    from wfdb.processing import bxb  # imports scipy.signal, which is slow

    if not escape_as_s:
        reference = copy(reference)
        reference.symbol = ["N" if symbol in ("e", "j") else symbol for symbol in reference.symbol]
    result = bxb(reference, annotations_of(found, fs), fs=fs, n_frames=span.stop, start=span.start)
    return np.array([[*result.counts[row], 0, 0][: len(ROWS)] for row in ROWS])


def errors(matrix: Integers) -> Integers:
    """Count wrong classes, missed beats and false beats, in one matrix or a stack of them."""
    return matrix.sum(axis=(-2, -1)) - np.trace(matrix[..., BEATS, BEATS], axis1=-2, axis2=-1)


def class_counts(matrix: Integers, index: int) -> tuple[Any, Any, Any]:
    """Return how many beats of a class were hit, were present and were called."""
    called = matrix[..., index].sum(axis=-1) - matrix[..., EXCUSED[index], index].sum(axis=-1)
    return matrix[..., index, index], matrix[..., index, :].sum(axis=-1), called


def rates(hits: int, present: int, called: int) -> dict[str, float | None]:
    """Return sensitivity, positive predictivity and F1 in per cent, or None where undefined."""
    shares = {"se": (hits, present), "ppv": (hits, called), "f1": (2 * hits, present + called)}
    return {
        name: round(100 * int(part) / int(whole), 2) if whole else None
        for name, (part, whole) in shares.items()
    }


def figures(matrix: Integers) -> dict[str, Any]:
    """Return all the figures of one matrix, and the matrix."""
    return {
        "beats": int(matrix[BEATS].sum()),
        "errors": int(errors(matrix)),
        "QRS": rates(
            *(int(x.sum()) for x in (matrix[BEATS, BEATS], matrix[BEATS], matrix[:, BEATS]))
        ),
        **{CLASSES[index]: rates(*class_counts(matrix, index)) for index in EXCUSED},
        "confusion": matrix.tolist(),
    }
