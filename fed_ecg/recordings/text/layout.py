"""What the top of a text export says: where the samples start, their names and their rate."""

import json
import re
from dataclasses import dataclass
from pathlib import Path

from fed_ecg.errors import FedEcgError
from fed_ecg.recordings.recording import is_supported
from fed_ecg.recordings.text.tables import (
    CLOCK,
    NUMBER,
    find_separator,
    read_lines,
    split,
    time_unit,
)

HEAD_CHARACTERS = 2**17
MIN_ROWS = 10

_MISSING = re.compile(r"|-+|nan?|#?n/a|null|none", re.IGNORECASE)
_UNIT = re.compile(r"[(\[]?([mµμu\ufffd]?v|adu|(hh:)?mm:ss.*)[)\]]?", re.IGNORECASE)
_RATE = r"(?<![\d.-])(\d+(?:[.,]\d+)?)\s*(k(?=hz))?"
_NAMED_RATE = re.compile(
    r"(?:sampl\w*[ _-]?(?:rate|freq)|abtast|messrate|chantillonnage|muestreo|campionamento"
    rf"|amostragem|\bfs\b|\bsrate\b)[^\d\n]{{0,20}}{_RATE}"
)
_RATE_IN_HERTZ = re.compile(rf"{_RATE}(?:hz|her[tc]|гц|герц|赫|ヘルツ|헤르츠)")
_OTHER_RATES = re.compile(r"filt|pass|notch|mains|band|cut|[hl]pf?\b|acc|gyr|ppg|resp")


@dataclass(frozen=True)
class Layout:
    separator: str
    decimal: str
    skip: int  # lines above the samples
    names: list[str]  # of each column, with its unit; empty if it has none
    rate: float | None
    spaced: bool  # blank lines are the file's line spacing, not missing samples
    row_bytes: float


def find_layout(path: Path) -> Layout:
    """Find the table of samples below any title, preamble, header and row of units."""
    lines = read_lines(path, HEAD_CHARACTERS)
    filled = [index for index, line in enumerate(lines) if line.strip(' \t,;"')]
    sample = [lines[index] for index in filled[len(filled) // 2 :]]
    separator = ";" if _is_one_column_with_commas(sample) else find_separator(sample[-200:])
    rows = [split(line, separator) for line in sample[-200:]]
    width = max(map(len, rows), default=0)
    values = [
        column
        for column in range(width)
        if 2 * sum(_is_value(cell) for row in rows for cell in row[column:][:1]) > len(rows)
    ]

    def is_samples(index: int) -> bool:
        cells = split(lines[index], separator) + [""] * width
        return all(_is_value(cells[c]) or _MISSING.fullmatch(cells[c]) for c in values or [0])

    starts = range(len(filled) - MIN_ROWS + 1)
    start = next((i for i in starts if all(map(is_samples, filled[i : i + 3]))), None)
    if start is None:
        raise FedEcgError(
            "the file holds no table of samples, or too short a one;"
            " give a WFDB, EDF or BDF file, or text with one sample a row"
        )
    preamble = [lines[index] for index in filled[:start]]
    names = _opensignals_names(preamble) or _names(preamble, separator, width)
    commas = any("," in cell and NUMBER.fullmatch(cell) for row in rows for cell in row)
    return Layout(
        separator,
        decimal="," if commas else ".",
        skip=filled[start],
        names=names + [""] * (width - len(names)),
        rate=_stated_rate(preamble),
        spaced=all(
            b - a > 1 for a, b in zip(filled[-MIN_ROWS:], filled[1 - MIN_ROWS :], strict=False)
        ),
        row_bytes=sum(len(line) + 1 for line in lines) / len(filled),
    )


def _is_value(cell: str) -> bool:
    return bool(NUMBER.fullmatch(cell) or (CLOCK.search(cell) and not cell[0].isalpha()))


def _is_one_column_with_commas(lines: list[str]) -> bool:
    """Tell "-12,05" from two columns of whole numbers, which have no such zeros."""
    decimals = [line for line in lines if re.fullmatch(r"[-−]?(0|[1-9]\d*)(,\d+)?\s*", line)]
    return len(decimals) > 0.9 * len(lines) and any(
        re.search(r",0\d|^-0,", line) for line in decimals
    )


def _names(preamble: list[str], separator: str, width: int) -> list[str]:
    """Return the cells of the last line that could head the columns, joined with their units."""
    headers = []
    for line in preamble:
        line = line.lstrip("#% ")
        cells = split(line, separator)
        if separator == " " and len(cells) > width:  # names with spaces in them
            wide = re.split(r"\s{2,}", line.strip())
            cells = wide if len(wide) == width else re.split(r"\s+(?![(\[#\s])", line.strip())
        fits = len(cells) == 1 if width == 1 else len(cells) >= width
        is_setting = any(re.match(r"-\d|[\d.]{3}", cell) for cell in cells)
        if fits and not is_setting:
            headers.append(cells)
    if len(headers) > 1 and len(headers[-2]) == len(headers[-1]):
        names, units = headers[-2:]
        if any(map(_UNIT.fullmatch, units)) or (time_unit(units[0]) and len(units[0]) < 3):
            return [f"{name} {unit}".strip() for name, unit in zip(names, units, strict=True)]
    return headers[-1] if headers else []


def _opensignals_names(preamble: list[str]) -> list[str]:
    """BITalino's software describes each device's columns in a line of JSON."""
    names = []
    try:
        line = next(line for line in preamble if line.startswith("# {"))
        for device in json.loads(line[1:]).values():
            sensors = dict(zip(device["label"], device["sensor"], strict=False))
            names += [f"{sensors.get(name, 'status')} {name}" for name in device["column"]]
    except StopIteration, ValueError, KeyError, TypeError:
        return []
    return names


def _stated_rate(preamble: list[str]) -> float | None:
    """Return the one rate called a sampling rate, or else the one possible figure in hertz."""
    lines = [re.sub(r"\b([12])[,. ]000\b", r"\g<1>000", line.lower()) for line in preamble]

    def rates(pattern: re.Pattern[str], lines: list[str]) -> set[float]:
        found = pattern.findall("\n".join(lines))
        return {float(figure.replace(",", ".")) * (1000 if kilo else 1) for figure, kilo in found}

    unlabelled = rates(_RATE_IN_HERTZ, [line for line in lines if not _OTHER_RATES.search(line)])
    stated = rates(_NAMED_RATE, lines) or set(filter(is_supported, unlabelled))
    return stated.pop() if len(stated) == 1 else None
