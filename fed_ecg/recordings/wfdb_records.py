"""WFDB records, single- or multi-segment."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path

import wfdb

from fed_ecg.errors import FedEcgError
from fed_ecg.recordings.leads import choose_leads
from fed_ecg.recordings.recording import Floats, Recording


def read_wfdb(path: Path, lead: str | None = None) -> Recording:
    """Open a WFDB record, named with or without `.hea`."""
    stem = path.with_name(path.name.removesuffix(".hea"))
    if not Path(f"{stem}.hea").is_file():
        raise FedEcgError(f"record {stem.name} is missing: there is no {stem}.hea")
    with _explained(stem):
        first = wfdb.read_record(stem, layout="uniform", stop=1).metadata
        length = wfdb.read_header(stem).n_frames or len(_samples(stem, [0], 0, None))
    names = [channel.name or f"signal {i}" for i, channel in enumerate(first.signals)]
    channels = choose_leads(names, lead)

    def read(start: int, stop: int) -> Floats:
        with _explained(stem):
            return _samples(stem, channels, start, stop)

    read(length - 1, length)  # a truncated file fails now, not after an hour's work
    return Recording(stem.name, float(first.fs), tuple(names[c] for c in channels), length, read)


def _samples(stem: Path, channels: list[int], start: int, stop: int | None) -> Floats:
    record = wfdb.read_record(
        stem, layout="uniform", channels=channels, start=start, stop=stop, resolution=32
    )
    return record.signals.values


@contextmanager
def _explained(stem: Path) -> Iterator[None]:
    try:
        yield
    except (OSError, ValueError, IndexError) as error:
        raise FedEcgError(
            f"record {stem} is incomplete, truncated or damaged; copy it again ({error})"
        ) from error
