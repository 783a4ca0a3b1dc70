"""Delimited text with one sample a row, as devices and spreadsheets export it."""

import weakref
from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryFile

import numpy as np
import pandas as pd

from fed_ecg.errors import FedEcgError
from fed_ecg.recordings.gaps import Spread
from fed_ecg.recordings.limits import MAX_DAYS, check_length, check_rate
from fed_ecg.recordings.recording import Floats, Integers, Recording
from fed_ecg.recordings.tables import ENCODING, numbers
from fed_ecg.recordings.text_columns import lead_columns, time_columns
from fed_ecg.recordings.text_layout import Layout, find_layout
from fed_ecg.recordings.timestamps import Timeline

HEAD_CELLS = 200_000  # the columns are told apart by this much of the file
BLOCK_CELLS = 500_000


class _Spool:
    """Parsed samples in a nameless temporary file, since days of them don't fit in memory."""

    def __init__(self, leads: int) -> None:
        self.rows = 0
        self._leads = leads
        self._file = TemporaryFile()  # noqa: SIM115 - lives as long as the recording
        weakref.finalize(self, self._file.close)

    def append(self, samples: Floats) -> None:
        self._file.write(samples.astype(np.float32).tobytes())
        self.rows += len(samples)

    def read(self, start: int, stop: int) -> Floats:
        self._file.seek(4 * self._leads * start)
        samples = np.fromfile(self._file, np.float32, (stop - start) * self._leads)
        return samples.reshape(-1, self._leads)


def read_text(path: Path, lead: str | None = None, fs: float | None = None) -> Recording:
    """Read a text export. `fs` applies if neither a time column nor the preamble gives the rate."""
    layout = find_layout(path)
    head = next(_blocks(path, layout, list(range(len(layout.names))), HEAD_CELLS))
    times = time_columns(head, layout.names)
    leads = lead_columns(head, layout.names, times, lead)
    time = times[0] if times else None
    fs = 1 / (time.period * time.unit) if time and time.unit else layout.rate or fs
    if fs is None:
        raise FedEcgError(
            "the file states no sampling rate and has no times that give it; give it with --fs HZ"
        )
    check_rate(fs)
    if (seconds := path.stat().st_size / layout.row_bytes / fs) > 2 * MAX_DAYS * 86_400:
        check_length(seconds)  # don't parse for an hour to find that out

    spool, end = _Spool(len(leads)), 0
    timeline = Timeline(time.period, time.wrap) if time else None
    for block in _blocks(path, layout, [*leads, *([time.index] if time else [])], BLOCK_CELLS):
        samples = np.column_stack([_samples(block[column], layout) for column in leads])
        if time and timeline:
            stamps = time.parse(block[time.index])
            filled = np.isfinite(stamps) | np.isfinite(samples).any(axis=1)
            samples = samples[filled]
            timeline.add(stamps[filled])
        if len(known := np.flatnonzero(np.isfinite(samples).any(axis=1))):
            end = spool.rows + int(known[-1]) + 1  # empty rows and footers don't count
        spool.append(samples)

    firsts: Integers = np.zeros(1, np.int64)
    shifts = firsts
    if time and timeline:
        period, firsts, shifts = timeline.fit()
        if time.unit:
            fs = _plainest(1 / (period * time.unit), spool.rows)
    runs = max(1, int(np.searchsorted(firsts, end)))
    spread = Spread(spool.read, end, firsts[:runs], shifts[:runs])
    return Recording(path.stem, fs, tuple(leads.values()), spread.length, spread.read)


def _blocks(path: Path, layout: Layout, columns: list[int], cells: int) -> Iterator[pd.DataFrame]:
    width = len(layout.names)
    with path.open(encoding=ENCODING, errors="replace") as file:
        for _ in range(layout.skip):
            file.readline()
        try:
            yield from pd.read_csv(
                file,
                sep=r"\s+" if layout.separator == " " else layout.separator,
                decimal=layout.decimal,
                names=range(width),
                usecols=columns,
                index_col=False,
                skipinitialspace=True,
                skip_blank_lines=layout.spaced,
                chunksize=max(1000, cells // width),
                low_memory=False,
            )
        except pd.errors.ParserError as error:
            raise FedEcgError(f"the table is damaged ({error}); export it again") from error


def _samples(cells: pd.Series, layout: Layout) -> Floats:
    """Words such as "lead off" are missing samples, but a number that we can't read is an error."""
    values = numbers(cells)
    if not pd.api.types.is_numeric_dtype(cells):
        unread = cells[np.isnan(values)].dropna().astype(str)
        if len(unread := unread[unread.str.fullmatch(r"[-+(]?\d[\d.,;'\s)]*([mµμu]?V)?")]):
            raise FedEcgError(
                f"line {layout.skip + unread.index[0] + 1:,} holds no plain number;"
                " save the file without units or thousands separators in its cells"
            )
    return values


def _plainest(fs: float, rows: int) -> float:
    """Round a measured rate as far as moves no sample by half a step."""
    roundings = (round(fs, decimals) for decimals in range(7))
    return next((plain for plain in roundings if abs(plain / fs - 1) * rows < 0.5), fs)
