"""Text tables as devices export them and people type them: their cells, numbers and times.

pandas is imported where it is called, so that a live stream never waits for it.
"""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np
from numpy.typing import NDArray

from fed_ecg.errors import FedEcgError
from fed_ecg.recordings.leads import words
from fed_ecg.recordings.recording import Floats, Integers

if TYPE_CHECKING:
    from pandas import Series

ENCODING = "utf-8-sig"
SEPARATORS = ("\t", ";", "|", ",", " ")  # the likelier a mark is inside a cell, the later
NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
CLOCK = re.compile(
    r"(?:(?P<hours>[0-9]{1,20}):)?(?P<minutes>[0-9]{1,20}):(?P<seconds>[0-9]{2})"
    r"(?:[.,:](?P<fraction>[0-9]{1,20}))?(?:\s*(?P<half>[AaPp])\.?[Mm])?"
)
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d[T ]\d")
TIME_UNITS = {
    1.0: r"s|secs?|seconds?|sek|sekunden",
    1e-3: r"ms|msecs?|millis\w*",
    1e-6: r"[uµμ]s|usecs?|micros\w*",
    1e-9: r"ns|nanos\w*",
    60.0: r"min|minutes?",
}
_DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)


def read_lines(path: Path, characters: int = -1) -> list[str]:
    """Return a file's lines, or the whole ones among its first `characters`."""
    with path.open(encoding=ENCODING, errors="replace") as file:
        text = file.read(characters)
    if "\0" in text:
        raise FedEcgError(f"{path.name} is not UTF-8 text; export or save it as CSV (UTF-8)")
    lines = text.split("\n")
    return lines[:-1] if len(text) == characters else lines


def find_separator(lines: Sequence[str]) -> str:
    """Return the first separator that most lines have outside quotes, else a comma."""
    # csv.Sniffer, which pandas uses too, splits at decimal commas; CleverCSV is slow to import.
    bare = [re.sub(r'"[^"]*"', "x", line).strip(" ") for line in lines if line.strip()]
    for separator in SEPARATORS:
        having = [line for line in bare if separator in line]
        if 2 * len(having) <= len(bare):
            continue
        if separator == "," and all(re.fullmatch(r"\S+,\d+( +[^\s,]+(,\d+)?)+", x) for x in having):
            return " "  # between numbers with decimal commas
        if separator != " " or not all(ISO_DATE.match(x) and x.count(" ") == 1 for x in having):
            return separator
    return ","


def split(line: str, separator: str) -> list[str]:
    """Return a line's cells without quotes and padding, and without the empty ones at its end."""
    line = line[: csv.field_size_limit()]
    cells = next(csv.reader([line], delimiter=separator, skipinitialspace=True), [])
    cells = [cell.strip().strip("'") for cell in cells]
    while cells and not cells[-1]:
        cells.pop()
    return cells


def time_unit(name: str) -> float | None:
    """Return the seconds in the unit that a column's name states, if it does."""
    for word in reversed(words(name)):
        for seconds, pattern in TIME_UNITS.items():
            if re.fullmatch(pattern, word):
                return seconds
    return None


def numbers(cells: Series) -> Floats:
    """Read cells with a decimal point or comma. What is no usable number becomes NaN."""
    import pandas as pd

    if not pd.api.types.is_numeric_dtype(cells):
        text = cells.astype(str).str.strip("' \xa0").str.replace(",", ".").str.replace("−", "-")
        cells = pd.to_numeric(text, errors="coerce")
    values = cells.to_numpy(float, na_value=np.nan)
    return np.where(np.abs(values) < 1e30, values, np.nan)


def has_thousands_mark(values: Floats) -> NDArray[np.bool_]:
    """Find 1,024 or 1.024 among whole numbers that reach up to 999, where it is no fraction."""
    sizes = np.abs(values)
    fractional = sizes > np.floor(sizes)
    largest = np.max(sizes, where=sizes == np.floor(sizes), initial=0)
    return fractional & (
        900 <= largest <= 1000 and np.all((sizes[fractional] > 1) & (sizes[fractional] < 100))
    )


def clock_seconds(cells: Series) -> Floats:
    """Read [h:]m:s from each cell, whatever date stands beside it."""
    texts = cells.astype(str).fillna("").to_numpy(object)
    # A search of each cell is slow. Cells that differ only in their digits share one.
    forms = [text.encode().translate(_DIGITS_TO_ZERO) for text in texts]
    seconds = np.full(len(cells), np.nan)
    for form, rows in cells.groupby(np.array(forms, object), sort=False).indices.items():
        if clock := CLOCK.search(form.decode()):
            characters = texts[rows].astype(f"U{clock.end()}").view(np.int32)
            seconds[rows] = _clock_value(characters.reshape(len(rows), -1) - ord("0"), clock)
    return seconds


def _clock_value(digits: Integers, clock: re.Match[str]) -> Floats:
    """Return the seconds in (cells, characters), whose fields lie where they do in `clock`."""

    def field(name: str) -> Floats:
        part = digits[:, slice(*clock.span(name))]
        return part @ 10.0 ** np.arange(part.shape[1])[::-1]

    hours, scale = field("hours"), 10.0 ** len(clock["fraction"] or "")
    if clock["half"]:
        hours = hours % 12 + 12 * (clock["half"] in "pP")
    seconds = (scale * field("seconds") + field("fraction")) / scale
    return 3600 * hours + 60 * field("minutes") + seconds


def iso_seconds(cells: Series) -> Floats:
    """Read ISO 8601 dates with times, as seconds since 1970."""
    import pandas as pd

    text = cells.astype(str).str.strip("' ").str.replace(",", ".")
    dates = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    return (dates - pd.Timestamp("1970-01-01", tz="UTC")).dt.total_seconds().to_numpy(float)
