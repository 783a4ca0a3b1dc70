"""Text tables as devices export them and people type them: their cells, numbers and times."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import pandas as pd

from fed_ecg.errors import FedEcgError
from fed_ecg.recordings.leads import words
from fed_ecg.recordings.recording import Floats

ENCODING = "utf-8-sig"
SEPARATORS = ("\t", ";", "|", ",", " ")  # the likelier a mark is inside a cell, the later
NUMBER = re.compile(r"[-+−]?(\d+[.,]?\d*|[.,]\d+)([eE][-+]?\d+)?")
CLOCK = re.compile(r"(?:(\d+):)?(\d+):(\d\d(?:[.,:]\d+)?)(?:\s*([AaPp])\.?[Mm])?")
ISO_DATE = re.compile(r"\d{4}-\d\d-\d\d[T ]\d")
TIME_UNITS = {
    1.0: r"s|secs?|seconds?|sek|sekunden",
    1e-3: r"ms|msecs?|millis\w*",
    1e-6: r"[uµμ]s|usecs?|micros\w*",
    1e-9: r"ns|nanos\w*",
    60.0: r"min|minutes?",
}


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


def numbers(cells: pd.Series) -> Floats:
    """Read cells with a decimal point or comma. What is no usable number becomes NaN."""
    if not pd.api.types.is_numeric_dtype(cells):
        text = cells.astype(str).str.strip("' \xa0").str.replace(",", ".").str.replace("−", "-")
        cells = pd.to_numeric(text, errors="coerce")
    values = cells.to_numpy(float, na_value=np.nan)
    return np.where(np.abs(values) < 1e30, values, np.nan)


def clock_seconds(cells: pd.Series) -> Floats:
    """Read [h:]m:s from each cell, whatever date stands beside it."""
    parts = cells.astype(str).str.extract(CLOCK)
    hours, half = parts[0].astype(float).fillna(0), parts[3].fillna("")
    hours = hours.where(half == "", hours % 12 + 12 * half.isin(["p", "P"]))
    seconds = parts[2].str.replace(",", ".").str.replace(":", ".").astype(float)
    return (3600 * hours + 60 * parts[1].astype(float) + seconds).to_numpy(float)


def iso_seconds(cells: pd.Series) -> Floats:
    """Read ISO 8601 dates with times, as seconds since 1970."""
    text = cells.astype(str).str.strip("' ").str.replace(",", ".")
    dates = pd.to_datetime(text, format="ISO8601", utc=True, errors="coerce")
    return (dates - pd.Timestamp("1970-01-01", tz="UTC")).dt.total_seconds().to_numpy(float)
