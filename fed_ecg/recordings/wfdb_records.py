"""WFDB records: single- or multi-segment, with one rate or several.

wfdb takes half a second to import, so only opening a record does.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fed_ecg.errors import FedEcgError
from fed_ecg.files import is_file
from fed_ecg.recordings.gaps import GappedRead
from fed_ecg.recordings.leads import choose_leads
from fed_ecg.recordings.recording import Floats, Integers, Recording

if TYPE_CHECKING:
    from wfdb import SegmentReference

BLOCK_SAMPLES = 2**21  # wfdb decodes all channels of a file, whichever we ask for


def record_stem(path: Path) -> Path:
    """Return the path that a recording's header and annotation files add their suffixes to."""
    return path if is_file(f"{path}.hea") else path.with_suffix("")


def read_wfdb(path: Path, lead: str | None = None) -> Recording:
    """Open a WFDB record, named by its header, its signal file or neither suffix."""
    import wfdb

    stem = record_stem(path)
    if not Path(f"{stem}.hea").is_file():
        raise FedEcgError(f"record {stem.name} is missing: there is no {stem}.hea")
    with _explained(stem):
        first = wfdb.read_record(stem, layout="expanded", stop=1)
        header = wfdb.read_header(stem)
        frames = (
            header.n_frames
            or wfdb.read_record(
                stem, layout="expanded", channels=[0], resolution=32
            ).metadata.n_frames
        )
    signals = first.metadata.signals
    per_frame = [len(values) for values in first.signals.values]
    names = [signal.name or f"signal {i + 1}" for i, signal in enumerate(signals)]
    in_millivolts = [i for i, signal in enumerate(signals) if signal.units in ("mV", None)]
    channels = choose_leads(names, lead, presumed=in_millivolts)
    count = per_frame[channels[0]]
    channels = [channel for channel in channels if per_frame[channel] == count]
    step = max(1, BLOCK_SAMPLES // sum(per_frame))

    def read(start: int, stop: int) -> Floats:
        last = -(-stop // count)
        blocks: list[Floats] = [np.empty((0, len(channels)), np.float32)]
        with _explained(stem):
            for frame in range(start // count, last, step):
                blocks.append(_frames(stem, channels, frame, min(frame + step, last)))
        return np.concatenate(blocks)[start % count :][: stop - start]

    length = frames * count
    read(length - 1, length)  # a truncated file fails now, not after an hour's work
    fs = float(first.metadata.fs) * count
    leads = tuple(names[c] for c in channels)
    began = first.metadata.base_datetime  # None unless the header has both a time and a date
    if isinstance(header, wfdb.MultiSegmentHeader):
        starts, stops = _stored_frames(header.segments) * count
        return Recording(stem.name, fs, leads, length, GappedRead(read, starts, stops), began)
    return Recording(stem.name, fs, leads, length, read, began)


def _stored_frames(segments: Sequence[SegmentReference]) -> Integers:
    """Return the starts and the stops of the segments that are not null, as two rows."""
    edges = np.cumsum([0, *(segment.n_frames for segment in segments)])
    is_stored = [segment.name != "~" and segment.n_frames > 0 for segment in segments]
    return np.stack([edges[:-1], edges[1:]])[:, is_stored]


def _frames(stem: Path, channels: list[int], start: int, stop: int) -> Floats:
    import wfdb

    record = wfdb.read_record(
        stem, layout="expanded", channels=channels, start=start, stop=stop, resolution=32
    )
    return np.stack(record.signals.values, axis=1, dtype=np.float32)


@contextmanager
def _explained(stem: Path) -> Iterator[None]:
    try:
        yield
    except FileNotFoundError as error:
        raise FedEcgError(
            f"record {stem} is incomplete: there is no {error.filename}; copy it again"
        ) from error
    except (OSError, ValueError, IndexError, KeyError, TypeError) as error:
        # wfdb's own message may quote a line of the header, and with it a name.
        raise FedEcgError(
            f"record {stem} is truncated, or its header is damaged; copy it again"
        ) from error
