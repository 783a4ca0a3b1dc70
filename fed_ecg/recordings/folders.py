"""A site's folder: which of its files are recordings, and which labels belong to each."""

import os
import re
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field, replace
from itertools import islice
from pathlib import Path

from fed_ecg.cache import digest
from fed_ecg.errors import FedEcgError
from fed_ecg.progress import log
from fed_ecg.recordings.formats import READERS, WFDB_SIGNAL_FILES, read_recording
from fed_ecg.recordings.labels import NO_LABELS, TABLE_SUFFIXES, Labelled, merged_labels
from fed_ecg.recordings.recording import Recording, check_length
from fed_ecg.recordings.rhythm_labels import before_alarm, read_alarms, read_findings
from fed_ecg.recordings.saved_labels import SUFFIX as REVIEW_SUFFIX
from fed_ecg.recordings.text.layout import MIN_ROWS
from fed_ecg.recordings.text.reader import read_text
from fed_ecg.recordings.text.tables import read_lines

__all__ = ["NO_LABELS", "Filed", "Labelled", "recordings_in"]

LABEL_SUFFIXES = (".atr", ".labels.csv", REVIEW_SUFFIX)  # at the same beat, a later one wins
REVIEWS = "results"  # where `review` saves by default, within the folder that it is run in
HEAD_BYTES = 2**15  # of a file, which tell samples from notes

# Names, in lower case. Those of no recording are listed only where the content could pass for one.
HIDDEN = re.compile(r"[.~].*|.*(~|\.(bak|tmp|part|crdownload))|__macosx|lost\+found")
FINDINGS, ALARMS, RECORDS = (
    re.compile(rf"{name}(\.csv|\.txt)?") for name in ("reference", "alarms", "records")
)
NO_RECORDING = re.compile(
    r"(readme|licen[cs]e|changelog)\b.*|(annotators|(md5|sha\d*|check)sums?)(\.txt)?"
    r"|(summary|review-next)(-\d+)?\.csv|reference-(v\d|original)\.csv|records-[^.]*"
    r"|.*\.(json|html?|xml|svg|pdf|eps|md|rst|log|toml|ya?ml|ini|py|m|ipynb|md5|sha\d*|hea-)"
)
MISNAMED_LABELS = re.compile(r"(.*[\W_])?labels(\W.*)?")
LABEL_ROWS = re.compile(rb"\n[\d.,:]+[,;\t ][NSVFQ](\r?\n[\d.,:]+[,;\t ][NSVFQ]){3}")
ROW_OF_NUMBERS = re.compile(rb"""(?:^|[,;|\t])[ "']*(?:[-+]|\xe2\x88\x92)?\.?\d[^\r\n]*""", re.M)


@dataclass(frozen=True)
class Filed:
    """A recording in a folder, and where its labels are. It holds no samples."""

    path: Path  # as `read_recording` takes it; of a WFDB record, the header
    stamp: str  # changes with its signal files, its label files and its own rows of tables
    label_files: tuple[Path, ...] = ()
    finding: str | None = None
    alarm: tuple[str, bool] | None = None  # its rhythm, and whether it was true

    def open(self, fs: float | None = None, lead: str | None = None) -> Labelled:
        """Return the recording and all its labels. Of an alarm, they are the minute before it.

        A folder may mix devices, so `fs` applies only if the file states no rate, and `lead` only
        if the file has it. A FedEcgError names the file that is damaged or doesn't fit.
        """
        try:
            recording = _read(self.path, fs, lead)
        except FedEcgError as error:
            if str(self.path.with_suffix("")) in str(error):
                raise
            raise FedEcgError(f"{self.path}: {error}") from error
        labels = merged_labels(self.label_files, recording)
        if self.finding:
            labels = replace(labels, finding=self.finding)
        return before_alarm(recording, labels, *self.alarm) if self.alarm else (recording, labels)


def recordings_in(folder: Path) -> list[Filed]:
    """List the recordings in a folder and its subfolders, sorted by path.

    It reads tables, WFDB headers and the top of text files, but opens no recording. Labels that
    name no recording cause a warning, since a site may withdraw one.

    Raises
    ------
    FedEcgError
        If the folder is missing or has no recording, a table is damaged, RECORDS lists a recording
        that is missing, or labels could be those of two recordings.
    """
    if not folder.is_dir():
        raise FedEcgError(f"there is no folder {folder}; give a folder of recordings")
    try:
        files = dict(_walk(str(folder), os.path.realpath(folder), set()))
        found = _recordings(files)
        if not found:
            raise FedEcgError(
                f"{folder} holds no recording; put WFDB, EDF or BDF files there, or text with one"
                " sample a row"
            )
        _add_labels(files, _Index(found))
    except OSError as error:
        raise FedEcgError(
            f"cannot read {error.filename}: {error.strerror}; check it, or move it out of {folder}"
        ) from error
    return [each.filed(files) for each in found]


def _read(path: Path, fs: float | None, lead: str | None) -> Recording:
    try:
        if fs is None or path.suffix.lower() in READERS:
            return read_recording(path, lead=lead)
        recording = read_text(path, lead, fs)  # which lets the file's own rate win
    except FedEcgError as error:
        if str(error).startswith("there is no lead"):
            return _read(path, fs, None)
        raise
    except OSError as error:
        raise FedEcgError(f"cannot read {path}: {error.strerror}; check the file") from error
    check_length(recording.seconds)
    return recording


# Paths are strings from here on, since making a Path of each file would take most of the time.
Files = Mapping[str, tuple[str, int, int]]  # each one's resolved path, size and time of change


@dataclass(eq=False)
class _Found:
    """A recording whose labels are being gathered."""

    path: str
    parts: list[str] = field(default_factory=list)  # the other files of a WFDB record
    label_files: list[str] = field(default_factory=list)
    finding: str | None = None
    alarm: tuple[str, bool] | None = None

    def filed(self, files: Files) -> Filed:
        states = [files.get(path) for path in (self.path, *self.parts, *self.label_files)]
        stamp, label_files = digest(states, self.finding, self.alarm), map(Path, self.label_files)
        return Filed(Path(self.path), stamp, tuple(label_files), self.finding, self.alarm)


def _walk(folder: str, resolved: str, seen: set[str]) -> Iterator[tuple[str, tuple[str, int, int]]]:
    """Yield the items of `Files` in order. Links are followed, but to each folder once."""
    seen.add(resolved)
    for entry in sorted(os.scandir(folder), key=lambda entry: entry.name):
        if HIDDEN.fullmatch(entry.name.lower()):
            continue
        real = os.path.realpath(entry) if entry.is_symlink() else f"{resolved}/{entry.name}"
        if entry.is_dir() and real not in seen:
            yield from _walk(entry.path, real, seen)
        elif entry.is_file():
            state = entry.stat()
            yield entry.path.replace(os.sep, "/"), (real, state.st_size, state.st_mtime_ns)
        elif not os.path.lexists(real):
            log.warning(f"Passing over {entry.path}: it links to {real}, which is missing")


def _recordings(files: Files) -> list[_Found]:
    headers = {path: _named_by(path) for path in files if path.lower().endswith(".hea")}
    parts = {part.lower() for named in headers.values() for part in named}
    found = []
    for path in files:
        if path.lower() not in parts and _is_recording(path, headers):
            named = headers.get(path, [])
            of_segments = [part for each in named for part in headers.get(each, [])]
            found.append(_Found(path, named + of_segments))
    return found


def _named_by(header: str) -> list[str]:
    """Return a record's signal files, or its segments' headers. wfdb is too slow for thousands."""
    with open(header, "rb") as file:  # noqa: PTH123
        lines = os.fsdecode(file.read()).removeprefix("\ufeff").splitlines()
    names = [cells[0] for line in lines if (cells := line.split()) and cells[0][0] != "#"]
    folder, suffix = header.rpartition("/")[0], ".hea" * (bool(names) and "/" in names[0])
    return [f"{folder}/{name}{suffix}" for name in names[1:]]


def _is_recording(path: str, headers: Mapping[str, object]) -> bool:
    name = _name(path)
    suffix = name[name.rfind(".") :]
    if suffix in READERS:
        return True
    if (
        name.endswith(LABEL_SUFFIXES)
        or any(each.fullmatch(name) for each in (NO_RECORDING, FINDINGS, ALARMS, RECORDS))
        or (suffix in WFDB_SIGNAL_FILES and f"{path[: -len(suffix)]}.hea" in headers)
    ):
        return False
    with open(path, "rb") as file:  # noqa: PTH123
        head = file.read(HEAD_BYTES)
    if b"\0" in head:  # opening it will ask for its header, or for UTF-8
        return suffix in (*TABLE_SUFFIXES, *WFDB_SIGNAL_FILES)
    top = head[:256]
    columns = set(re.findall(rb"[a-z_]+", top.lower()))
    if {b"time_s", b"class", b"confidence"} <= columns:  # our own table of beats
        return False
    has_rows = len(list(islice(ROW_OF_NUMBERS.finditer(head), MIN_ROWS))) == MIN_ROWS
    if has_rows and not (LABEL_ROWS.search(top) or MISNAMED_LABELS.fullmatch(name)):
        return True
    if suffix in TABLE_SUFFIXES:
        log.warning(f"Passing over {path}: it is no table of samples, nor named <name>.labels.csv")
    return False


class _Index:
    """Finds a recording by what people call it: in any letter case, with a suffix or without."""

    def __init__(self, found: Iterable[_Found]) -> None:
        self._at = defaultdict[str, list[_Found]](list)
        self._below = defaultdict[str, list[_Found]](list)  # as if it lay in a folder further up
        for each in found:
            paths = [path.lower() for path in (each.path, *each.parts)]
            for key in {paths[0].rpartition(".")[0], *paths}:
                self._at[key].append(each)
                folder, _, name = key.rpartition("/")
                while folder := folder.rpartition("/")[0]:
                    self._below[f"{folder}/{name}"].append(each)

    def at(self, path: str) -> list[_Found]:
        return self._at.get(path.lower(), [])

    def within(self, folder: str, name: str) -> list[_Found]:
        """Look in a folder, and failing that in its subfolders."""
        path = f"{folder}/" + name.replace("\\", "/").removeprefix("./")
        return self.at(path) or self._below.get(path.lower(), [])


def _add_labels(files: Files, index: _Index) -> None:
    for suffix in LABEL_SUFFIXES:
        paths = [path for path in files if path.lower().endswith(suffix)]
        # A review goes on in its own folder, so what lies there is newer than a copy of it.
        for path in sorted(paths, key=lambda path: f"/{REVIEWS}/" in path.lower()):
            _add_label_file(path, suffix, index)
    for path in files:
        name = _name(path)
        if FINDINGS.fullmatch(name):
            _add_rows(path, "finding", read_findings(Path(path)), index)
        elif ALARMS.fullmatch(name):
            _add_rows(path, "alarm", read_alarms(Path(path)), index)
        elif RECORDS.fullmatch(name):
            _check_listed(path, index)


def _add_label_file(path: str, suffix: str, index: _Index) -> None:
    folder, _, name = path[: -len(suffix)].rpartition("/")
    meant = index.at(f"{folder}/{name}")
    if not meant and suffix == REVIEW_SUFFIX and _name(folder) == REVIEWS:
        meant = index.within(folder.rpartition("/")[0], name)
    if meant:
        remedy = "put it beside the one that it labels, and give that a name of its own"
        _only(meant, path, remedy).label_files.append(path)
    else:
        log.warning(f"Passing over {path}: there is no recording {name} beside it")


def _add_rows(table: str, kind: str, rows: Mapping[str, object], index: _Index) -> None:
    """Set each named recording's attribute `kind`."""
    folder, absent = table.rpartition("/")[0], []
    for name, label in rows.items():
        if not (meant := index.within(folder, name)):
            absent.append(name)
            continue
        found = _only(meant, f"the row {name} of {table}", "name it with its subfolder and suffix")
        if getattr(found, kind) not in (None, label):
            raise FedEcgError(f"{table} gives {found.path} a second {kind}; keep one row for it")
        setattr(found, kind, label)
    if absent:
        more = f" and {len(absent) - 3:,} more" * (len(absent) > 3)
        names = ", ".join(absent[:3]) + more
        log.warning(f"Passing over rows of {table} that name no recording: {names}")


def _check_listed(listing: str, index: _Index) -> None:
    folder = listing.rpartition("/")[0]
    for line in read_lines(Path(listing)):
        name = line.strip()
        if not name or name.startswith("#") or index.within(folder, name):
            continue
        if not (Path(folder, name).is_dir() or Path(folder, f"{name}.hea").is_file()):  # a segment
            raise FedEcgError(
                f"recording {name} is missing, though {listing} lists it; restore it or take it"
                " off the list"
            )


def _only(meant: list[_Found], labels: str, remedy: str) -> _Found:
    if len(meant) > 1:
        raise FedEcgError(
            f"{labels} is ambiguous: it could label {meant[0].path} or {meant[1].path}; {remedy}"
        )
    return meant[0]


def _name(path: str) -> str:
    return path.rpartition("/")[2].lower()
