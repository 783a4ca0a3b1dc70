"""Delimited text with one sample a row, as devices and spreadsheets export it."""

import weakref
from collections.abc import Iterable, Iterator
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryFile, gettempdir
from threading import Lock

import numpy as np
import pandas as pd

from fed_ecg.errors import FedEcgError
from fed_ecg.files import writing
from fed_ecg.recordings.gaps import spread
from fed_ecg.recordings.recording import (
    MAX_DAYS,
    Floats,
    Integers,
    Recording,
    check_length,
    check_rate,
)
from fed_ecg.recordings.text.columns import lead_columns, start_time, time_columns
from fed_ecg.recordings.text.layout import Layout, find_layout
from fed_ecg.recordings.text.tables import ENCODING, has_thousands_mark, numbers
from fed_ecg.recordings.text.timestamps import Timeline

BLOCK_CHARACTERS = 2**21  # the first block tells the columns apart
_ODD_NUMBER = r"[-+(]?\d[\d.,;'\s]*[-)]?\s*([mµμu]?V)?"


class _Spool:
    """Parsed samples in a nameless temporary file, since days of them don't fit in memory."""

    def __init__(self, leads: int) -> None:
        self.rows = 0
        self.ends = np.zeros(leads, int)  # of each lead's last sample
        self._file = TemporaryFile(buffering=0)  # noqa: SIM115 - lives as long as the recording
        self._seeking = Lock()  # threads share the file's position
        weakref.finalize(self, self._file.close)

    def append(self, samples: Floats) -> None:
        with writing(f"a temporary file in {gettempdir()} (TMPDIR)"):
            unwritten = samples.astype(np.float32).tobytes()
            while unwritten:  # a full disk first takes a part
                unwritten = unwritten[self._file.write(unwritten) :]
        ends = np.isfinite(samples) * (self.rows + 1 + np.arange(len(samples)))[:, None]
        self.ends = np.maximum(self.ends, ends.max(axis=0, initial=0))
        self.rows += len(samples)

    def read(self, start: int, stop: int) -> Floats:
        """Return rows of the leads that are not empty throughout."""
        leads = len(self.ends)
        with self._seeking:
            self._file.seek(4 * leads * start)
            samples = np.fromfile(self._file, np.float32, (stop - start) * leads)
        return samples.reshape(-1, leads)[:, self.ends > 0]


def read_text(path: Path, lead: str | None = None, fs: float | None = None) -> Recording:
    """Read a text export. `fs` applies if neither a time column nor the preamble gives the rate."""
    layout = find_layout(path)
    head = next(_blocks(path, layout, range(len(layout.names))))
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

    spool = _Spool(len(leads))
    timeline = Timeline(time.period, time.wrap) if time else None
    for block in _blocks(path, layout, [*leads, *([time.index] if time else [])]):
        samples = np.column_stack([_samples(block[column]) for column in leads])
        if time and timeline:
            stamps = time.parse(block[time.index])
            in_packet = block[time.index].isna().to_numpy() & np.isfinite(samples).any(axis=1)
            kept = np.isfinite(stamps) | in_packet  # not empty rows, remarks or repeated headers
            samples = samples[kept]
            timeline.add(stamps[kept])
        spool.append(samples)

    rows = int(spool.ends.max())
    firsts: Integers = np.zeros(1, np.int64)
    shifts = firsts
    if time and timeline:
        period, firsts, shifts = timeline.fit()
        if time.unit:
            fs = _plainest(1 / (period * time.unit), spool.rows)
        if firsts[-1] == rows - 1 > 0 and shifts[-1] - shifts[-2] > fs:
            rows -= 1  # a lone last row long after the others is a spreadsheet's totals
    runs = max(1, int(np.searchsorted(firsts, rows)))
    read = spread(spool.read, rows, firsts[:runs], shifts[:runs])
    names = tuple(name for name, end in zip(leads.values(), spool.ends, strict=True) if end)
    return Recording(path.stem, fs, names, int(read.stops[-1]), read, start_time(head, times))


def _blocks(path: Path, layout: Layout, columns: Iterable[int]) -> Iterator[pd.DataFrame]:
    """Yield the rows a block at a time, with columns numbered from 0 and lines from 1."""
    header = layout.separator.join(map(str, range(len(layout.names))))  # pads short rows
    line = layout.skip + 1
    with path.open(encoding=ENCODING, errors="replace") as file:
        for _ in range(layout.skip):
            file.readline()
        while text := file.read(BLOCK_CHARACTERS) + file.readline(BLOCK_CHARACTERS):
            try:
                block = pd.read_csv(
                    BytesIO(f"{header}\n{text}".encode()),
                    sep=r"\s+" if layout.separator == " " else layout.separator,
                    decimal=layout.decimal,
                    usecols=list(columns),
                    index_col=False,
                    skipinitialspace=True,
                    skip_blank_lines=layout.spaced,
                    low_memory=False,
                )
            except pd.errors.ParserError as error:
                raise FedEcgError(
                    f"a row from line {line:,} on has an unclosed quote; export the file again"
                ) from error
            yield block.rename(columns=int).set_axis(block.index + line)
            line += text.count("\n")


def _samples(cells: pd.Series) -> Floats:
    """Words such as "lead off" are missing samples, but a number that we can't read is an error."""
    values = numbers(cells)
    wrong = cells.index[has_thousands_mark(values)]
    if not pd.api.types.is_numeric_dtype(cells):
        unread = cells[np.isnan(values)].dropna().astype(str)
        wrong = wrong.union(unread.index[unread.str.fullmatch(_ODD_NUMBER)])
    if len(wrong):
        raise FedEcgError(
            f"line {wrong[0]:,} holds no plain number;"
            " save the file without units or thousands separators in its cells"
        )
    return values


def _plainest(fs: float, rows: int) -> float:
    """Round a measured rate as far as moves no sample by half a step."""
    roundings = (round(fs, decimals) for decimals in range(7))
    return next((plain for plain in roundings if abs(plain / fs - 1) * rows < 0.5), fs)
