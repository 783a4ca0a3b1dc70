"""Which columns of a text export hold the time and the ECG."""

import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime

import numpy as np
import pandas as pd

from fed_ecg.errors import FedEcgError
from fed_ecg.recordings import leads
from fed_ecg.recordings.recording import Floats, is_supported
from fed_ecg.recordings.text import tables
from fed_ecg.recordings.text.timestamps import rough_period, unwrap

_TIME = re.compile(r"time|stamp|elapsed|zeit|temps|tiempo|tijd|date|^(t|ts|sec\w*|ms)(\b|_)", re.I)
_COUNT = re.compile(r"sample|index|count|tick|packet|frame|seq|#|\b(n|nr|no|id|row)\b", re.I)
_PLAIN_WORD = re.compile(
    r"(e[ck]g|ch|channel|lead|signal|ml|[a-z])?(\d{0,2}|i{1,3})|av[rlf]|[mµμu]v|raw|filtered|value"
    r"|sample|resp|hr|rr|spo2|acc|e[emo]g|ppg|eda|marker"
)
COUNTER_WRAP = 2**16
UNIX_TIMES = (1e9, 2.5e9)  # seconds since 1970 in the years 2001 to 2049; other origins lie outside


@dataclass(frozen=True)
class TimeColumn:
    """A column that grows with time. `unit` is in seconds, and None if it only counts."""

    index: int
    parse: Callable[[pd.Series], Floats]
    period: float
    unit: float | None
    wrap: float | None
    unevenness: float


def time_columns(head: pd.DataFrame, names: list[str]) -> list[TimeColumn]:
    """Return the columns of times and of sample numbers, the most telling first."""
    if len(names) == 1:
        return []
    found = (_as_time(head[i], i, name) for i, name in enumerate(names) if not leads.is_ecg(name))
    return sorted(filter(None, found), key=lambda c: (c.unit is None, round(c.unevenness, 2)))


def start_time(head: pd.DataFrame, times: list[TimeColumn]) -> datetime | None:
    """Return the first ISO 8601 time as it is written, else the first Unix time in UTC."""
    for column in sorted(times, key=lambda column: column.parse is not tables.iso_seconds):
        values = column.parse(head[column.index])
        row = int(np.isfinite(values).argmax())
        if column.parse is tables.iso_seconds:
            with suppress(ValueError):
                return datetime.fromisoformat(head[column.index].iloc[row].strip("' "))
        elif column.unit and UNIX_TIMES[0] <= values[row] * column.unit < UNIX_TIMES[1]:
            return datetime.fromtimestamp(values[row] * column.unit, UTC)
    return None


def lead_columns(
    head: pd.DataFrame, names: list[str], times: list[TimeColumn], lead: str | None
) -> dict[int, str]:
    """Return the columns of the main and the second lead, with names that are safe to show."""
    taken = {column.index for column in times}
    signals = {i: name or f"column {i + 1}" for i, name in enumerate(names) if i not in taken}
    if len(names) > 1 and lead is None:
        signals = {i: name for i, name in signals.items() if _is_signal(head[i], name)} or signals
    if not signals:
        raise FedEcgError("the file holds times but no samples; export it with the ECG column")
    usable = [signals.get(i, "") for i in range(len(names))]
    shown = [name if _is_plain(name) else f"column {i + 1}" for i, name in enumerate(usable)]
    return {i: shown[i] for i in leads.choose_leads(usable, lead, shown=shown)}


def _is_plain(name: str) -> bool:
    """What we take for a header may be a line about the patient, so only known words are shown."""
    return all(map(_PLAIN_WORD.fullmatch, leads.words(name)))


def _is_signal(cells: pd.Series, name: str) -> bool:
    if leads.is_ecg(name):
        return True
    return not _TIME.search(name) and len(np.unique(tables.numbers(cells))) > 3


def _as_time(cells: pd.Series, index: int, name: str) -> TimeColumn | None:
    first = str(next(iter(cells.dropna()), "")).strip("' ")
    parse, unit, wrap = tables.numbers, tables.time_unit(name), None
    if tables.ISO_DATE.match(first):
        parse, unit = tables.iso_seconds, 1.0
    elif clock := tables.CLOCK.search(first):
        parse, unit, wrap = tables.clock_seconds, 1.0, 86_400 if clock["hours"] else 3600
    times = parse(cells)
    known = np.isfinite(times)
    if wrap:
        times = times.copy()
        times[known] = unwrap(times[known], wrap)
    steps = np.diff(times[known])
    period = rough_period(times)
    is_named = parse is not tables.numbers or bool(_TIME.search(name))
    counts = not is_named and bool(_COUNT.search(name))
    if is_named and period < 0:
        raise FedEcgError("the times run backwards; sort the rows from first to last")
    rises = np.sum(steps < 0) <= 0.001 * np.sum(steps > 0)
    if not period > 0 or not (is_named or (rises and (counts or not leads.is_other(name)))):
        return None
    if unit is None and not counts:
        unit = _evident_unit(period, times[known][0])
    if unit is None:
        wrap = COUNTER_WRAP
    unevenness = np.mean(np.minimum(np.abs(steps / period - 1), 1))
    return TimeColumn(index, parse, period, unit, wrap, float(unevenness))


def _evident_unit(period: float, first: float) -> float | None:
    """Of s, ms, µs and ns, at most one gives a possible rate. Steps of one may just count rows."""
    if abs(period - 1) < 0.01 and first < 1e11:  # beyond that lie milliseconds since 1970
        return None
    return next((unit for unit in (1, 1e-3, 1e-6, 1e-9) if is_supported(1 / period / unit)), None)
