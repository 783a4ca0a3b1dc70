"""Samples that arrive bit by bit: as text, one a line, or from a recording played back."""

import codecs
import re
from collections.abc import Callable, Iterator
from io import BufferedIOBase
from math import nan

import numpy as np

from fed_ecg.errors import FedEcgError
from fed_ecg.recordings.recording import Floats, Recording
from fed_ecg.recordings.text.tables import ENCODING

LONGEST_LINE = 10_000  # characters
LONGEST_PREAMBLE = 50  # lines with a digit, before the first that is a number


def replay(recording: Recording) -> Iterator[Floats]:
    """Yield a recording's samples, half a minute at a time."""
    size = round(30 * recording.fs)
    for start in range(0, recording.length, size):
        yield recording.read(start, min(start + size, recording.length))


def read_stream(stream: BufferedIOBase, warn: Callable[[str], None]) -> Iterator[Floats]:
    """Yield the samples as soon as they arrive.

    Blank lines, comments and the lines before the first number are skipped. After it, a line that
    is no number is a missing sample, so that the clock stays right.
    """
    started, warned, preamble = False, False, 0
    for lines in _lines(stream):
        samples = []
        for line in lines:
            text = line.strip().rstrip(",;").strip('"')
            try:
                samples.append(float(text.replace(",", ".").replace("−", "-")))
                started = True
            except ValueError:
                preamble += not started and any(map(str.isdigit, text))
                if preamble > LONGEST_PREAMBLE:
                    raise FedEcgError(
                        "standard input has several columns, or units; send one plain number a"
                        " line, as `cut -d, -f2` does, or name the file"
                    ) from None
                if started and line.strip() and not text.startswith("#"):
                    samples.append(nan)
                    if not warned:
                        warn("a line is no number; such lines count as missing samples")
                    warned = True
        yield np.array(samples)
    if not started:
        raise FedEcgError("standard input held no samples; send one number a line")


def _lines(stream: BufferedIOBase) -> Iterator[list[str]]:
    """Yield the whole lines that have arrived, without waiting for more."""
    rest = ""
    for text in codecs.iterdecode(iter(lambda: stream.read1(8192), b""), ENCODING, "replace"):
        *lines, rest = re.split(r"[\r\n]", rest + text)
        if len(rest) > LONGEST_LINE:
            raise FedEcgError("standard input has no line breaks; send text, one sample a line")
        yield lines
    yield [rest]
