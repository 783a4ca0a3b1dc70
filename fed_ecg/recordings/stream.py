"""Samples that arrive bit by bit: as text, one a line, or from a recording played back."""

import codecs
import re
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from io import BufferedIOBase
from itertools import groupby, starmap
from math import isnan, nan

import numpy as np

from fed_ecg.errors import FedEcgError
from fed_ecg.recordings.gaps import Gap, is_blank
from fed_ecg.recordings.recording import Floats, Recording
from fed_ecg.recordings.text.tables import ENCODING, has_thousands_mark

LONGEST_LINE = 10_000  # characters
LONGEST_PREAMBLE = 50  # lines with a digit, before the first that is a number
FEWEST_LINES = 20  # from which their form can be judged
FEWEST_STEPS = 8  # of the part before the comma, that tell how the part after it goes with them
SMOOTH = 0.15  # the mean step of a fraction; that of random digits is 1/3

ONE_COLUMN = "send one plain number a line, as `cut -d, -f2` does, or name the file"
_PAIR = re.compile(r"([-+]?\d{1,30}),(\d{1,30})")
_CELLS = re.compile(r"^\W*\d.*[,;|:\s].*\d")  # a status line starts with a word


def replay(recording: Recording) -> Iterator[Floats | Gap]:
    """Yield a recording's samples, half a minute at a time, and each long gap in one piece."""
    size, length = round(30 * recording.fs), recording.length
    spans = ((start, min(start + size, length)) for start in range(0, length, size))
    for blank, run in groupby(spans, lambda span: is_blank(recording, *span)):
        if blank:
            yield Gap(sum(stop - start for start, stop in run))
        else:
            yield from starmap(recording.read, run)


def read_stream(stream: BufferedIOBase, warn: Callable[[str], None], fs: float) -> Iterator[Floats]:
    """Yield the samples as soon as they arrive.

    Blank lines, comments and the lines before the first number are skipped. After it, a line that
    is no number is a missing sample, so that the clock stays right. Columns are refused within a
    second of signal, which is before any beat is due.
    """
    started, warned, preamble, form = False, False, 0, _Form(fs)
    for lines in _lines(stream):
        samples = []
        for line in lines:
            text = line.strip().rstrip(",;").replace("−", "-")
            if text.lstrip('"').startswith("#") or not line.strip():
                continue
            try:
                samples.append(float(text.strip('"').replace(",", ".")))
                started = True
            except ValueError:
                preamble += not started and any(map(str.isdigit, text))
                if preamble > LONGEST_PREAMBLE:
                    raise FedEcgError(
                        f"standard input has several columns, or units; {ONE_COLUMN}"
                    ) from None
                if started:
                    samples.append(nan)
                    if not warned:
                        warn("a line is no number; such lines count as missing samples")
                    warned = True
            if started:
                form.add(text, samples[-1])
        yield np.array(samples)
    if not started:
        raise FedEcgError("standard input held no samples; send one number a line")
    form.check()


class _Form:
    """Judges each second whether the lines are single numbers, until they have shown it."""

    def __init__(self, fs: float) -> None:
        self._second, self._count, self._proven = round(fs), 0, False
        self._lines: deque[tuple[str, float]] = deque(maxlen=2 * self._second)

    def add(self, text: str, value: float) -> None:
        self._lines.append((text, value))
        self._count += 1
        if self._count % self._second == 0:
            self.check()

    def check(self) -> None:
        if len(self._lines) < FEWEST_LINES:
            return
        values = np.array([value for _, value in self._lines])
        whole = np.unique(values[values == np.floor(values)])  # a single one is a sentinel
        if len(whole) > 1 and has_thousands_mark(values).any():
            raise FedEcgError(f"standard input has thousands separators; {ONE_COLUMN}")
        self._proven = self._proven or _is_one_column(self._lines)


def _is_one_column(lines: Sequence[tuple[str, float]]) -> bool:
    """Return whether the lines prove to be single numbers. Fail if they look like columns."""
    several = sum(isnan(value) and bool(_CELLS.search(text)) for text, value in lines)
    if several > len(lines) / 10:
        raise FedEcgError(f"standard input has several columns; {ONE_COLUMN}")
    numbers = [text for text, value in lines if not isnan(value)]
    pairs = [(match[1], match[2]) for match in map(_PAIR.fullmatch, numbers) if match]
    if len(numbers) - len(pairs) > len(lines) / 10:
        return True
    verdict = _is_decimal(*zip(*pairs, strict=True)) if len(pairs) >= FEWEST_LINES else None
    if verdict is False:
        raise FedEcgError(
            f"a line such as {','.join(pairs[-1])} is two columns or has a decimal comma, and these"
            " look like two columns; send the ECG's alone, as `cut -d, -f2` does, or else decimal"
            " points, as `tr , .` does"
        )
    return bool(verdict)


def _is_decimal(wholes: Sequence[str], fractions: Sequence[str]) -> bool | None:
    """Tell decimal commas from two columns of integers. None if either reading will do so far."""
    if "-0" in wholes:
        return True
    steps, widths = np.diff(np.array(wholes, float)), set(map(len, fractions))
    if np.mean(steps > 0) > 0.9:  # a counter or a clock
        return False
    # When the whole part steps, a fraction jumps. A column of its own goes on smoothly.
    jumps = np.abs(np.diff(np.array(fractions, float)))[steps != 0] / 10.0 ** max(widths)
    padded = any(len(each) > 1 and each[0] == "0" for each in fractions)
    # Counts times a gain may be smooth too, but then each whole part has just one fraction.
    scaled = len(set(zip(wholes, fractions, strict=True))) == len(set(wholes)) < len(wholes)
    if not scaled and len(jumps) >= (FEWEST_STEPS if padded else 1) and jumps.mean() < SMOOTH:
        return False
    if padded:
        return True
    if len(widths) > 1 and any(len(each) > 1 and each[-1] == "0" for each in fractions):
        return False  # decimals have a fixed width, or else no zero at their end
    return True if len(jumps) >= FEWEST_STEPS else None


def _lines(stream: BufferedIOBase) -> Iterator[list[str]]:
    """Yield the whole lines that have arrived, without waiting for more."""
    rest = ""
    for text in codecs.iterdecode(iter(lambda: stream.read1(8192), b""), ENCODING, "replace"):
        *lines, rest = re.split(r"[\r\n]", rest + text)
        if len(rest) > LONGEST_LINE:
            raise FedEcgError("standard input has no line breaks; send text, one sample a line")
        yield lines
    yield [rest]
