"""The files that an analysis leaves.

They are drafted without a name, which is the slow part and needs no lock. Publishing names them.
"""

import hashlib
import os
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from itertools import count
from pathlib import Path
from shutil import rmtree
from tempfile import mkdtemp

from filelock import FileLock
from markupsafe import Markup, escape

from fed_ecg.analysis.result import Analysis
from fed_ecg.errors import FedEcgError
from fed_ecg.files import is_file, place_for_drafts, replace_all, writing
from fed_ecg.recordings.annotations import write_annotations, write_rhythm_changes
from fed_ecg.recordings.formats import WFDB_SIGNAL_FILES
from fed_ecg.recordings.saved_labels import SUFFIX as LABELS_SUFFIX
from fed_ecg.reports.beat_table import is_beat_table, write_beat_table
from fed_ecg.reports.recording_report import recording_report
from fed_ecg.reports.rhythm_changes import rhythm_changes
from fed_ecg.reports.summary_json import summary_json
from fed_ecg.summary.summarize import summarize
from fed_ecg.summary.wording import headline

SUFFIXES = (".fed", ".csv", ".rhy", ".json", ".html")
LONGEST_NAME = 255  # bytes
NAME_SLOT = Markup(
    "<!--name-->"
)  # in a draft's page; users' text is escaped, so none looks like it

# The page says whose outputs these are, and what the other files held when they were written.
MARK = '<meta name="fed-ecg-{}" content="{}">\n'
MARK_BYTES = 2048

Extras = Mapping[Path, Callable[[Path], None]]


def write_outputs(analysis: Analysis, folder: str | Path) -> list[Path]:
    """Write an analysis as WFDB annotations, a table of beats, JSON and a report: all, or none.

    They replace only unedited outputs of the same recording. If anything else has their name, they
    are called `<name>-2`, `<name>-3` and so on.

    Parameters
    ----------
    analysis : Analysis
        From `analyze` or `review`.
    folder : str or Path
        Where to write. It is made if it is missing.

    Returns
    -------
    list of Path
        `<name>.fed`, `<name>.csv` and `<name>.html`, in this order. Beside them lie `<name>.json`,
        with the report's figures, and `<name>.rhy`, with the rhythm changes.

    Raises
    ------
    FedEcgError
        If the files cannot be written, or if the folder has a `<name>.csv` that is no table of
        beats, since that may be the recording itself.
    """
    table = Path(folder, f"{analysis.name}.csv")
    if is_file(table) and not is_beat_table(table):
        raise FedEcgError(f"{table} is no output of ours; choose another folder with --out")
    annotations, table, *_, page = OutputFolder(Path(folder)).write(analysis)
    return [annotations, table, page]


@dataclass(frozen=True)
class Draft:
    """A recording's outputs, written but not yet named. It is small, to pass between processes."""

    files: list[Path]  # one for each of SUFFIXES, in a folder of their own
    name: str
    origin: tuple[str, ...]
    is_review: bool
    headline: str


def draft_outputs(analysis: Analysis, place: Path) -> Draft:
    """Write the outputs somewhere within a `place_for_drafts`."""
    with writing(f"to {place.parent}"):
        place.mkdir(parents=True, exist_ok=True)
        folder = mkdtemp(dir=place)
        files = [Path(folder, "draft" + suffix) for suffix in SUFFIXES]
        annotations, table, rhythms, figures, page = files
        try:
            write_annotations(annotations, analysis.beats, analysis.fs)
            write_beat_table(analysis, table)
            summary = summarize(analysis)  # last, since writing annotations needs the most memory
            write_rhythm_changes(rhythms, rhythm_changes(summary), analysis.fs)
            figures.write_bytes(_utf8(summary_json(summary)))
            marks = {
                "origin": " ".join(analysis.origin),
                "reviewed": summary.reviewed_beats > 0,
                **{file.suffix[1:]: _file_digest(file) for file in files[:-1]},
            }
            head = "".join(MARK.format(*mark) for mark in marks.items())
            report = recording_report(replace(summary, name=NAME_SLOT))
            page.write_bytes(_utf8(report.replace("<title>", head + "<title>", 1)))
        except BaseException:  # on a full disk, the next recording needs the room
            rmtree(folder, ignore_errors=True)
            raise
    is_review = analysis.reviewed is not None
    return Draft(files, analysis.name, analysis.origin, is_review, headline(summary))


class OutputFolder:
    """Takes the outputs of several inputs. None replaces another's, an input or a person's work."""

    def __init__(self, path: Path, inputs: Sequence[Path] = ()) -> None:
        self.path = path
        self.inputs = list({_identity(file): file for file in inputs}.values())  # each once
        self._taken = set(map(_place, inputs))

    def write(self, analysis: Analysis, extras: Extras | None = None) -> list[Path]:
        """Draft an analysis's outputs and publish them."""
        with place_for_drafts(self.path) as place:
            return self.publish(draft_outputs(analysis, place), extras)

    def publish(self, draft: Draft, extras: Extras | None = None) -> list[Path]:
        """Give a draft its recording's name, or name-2 and so on if that is taken.

        `extras` are more files of this folder, with what writes each. All appear, or none.
        """
        extras, page = extras or {}, draft.files[-1]
        with writing(f"to {self.path}"), ExitStack() as cleanup:
            cleanup.callback(rmtree, page.parent, ignore_errors=True)
            extra_drafts = [page.with_name(f"extra-{index}") for index in range(len(extras))]
            for write, extra_draft in zip(extras.values(), extra_drafts, strict=True):
                write(extra_draft)
            with self._locked():
                paths = self._free_paths(draft)
                name = _utf8(escape(paths[-1].stem))
                page.write_bytes(page.read_bytes().replace(_utf8(NAME_SLOT), name))
                replace_all([*paths, *extras], [*draft.files, *extra_drafts])
        self._taken |= set(map(_place, paths))
        return paths

    def _free_paths(self, draft: Draft) -> list[Path]:
        for number in count(1):
            tail = f"-{number}" * (number > 1)
            name = shortened(draft.name, len(tail) + max(map(len, SUFFIXES))) + tail
            paths = [self.path / (name + suffix) for suffix in SUFFIXES]
            if f"{name}.json".casefold().endswith(LABELS_SUFFIX):  # kept for another's review
                continue
            if self._taken.isdisjoint(map(_place, paths)) and _may_replace(paths, draft):
                break
        return paths

    @contextmanager
    def _locked(self) -> Iterator[None]:
        """Two commands at once must not both find a name free."""
        with FileLock(lock := self.path / ".outputs.lock"):
            try:
                yield
            finally:
                with suppress(OSError):  # a waiting FileLock sees this, and makes a new one
                    lock.unlink()


def shortened(name: str, room: int) -> str:
    """Cut a name so that a file's name has `room` bytes left after it."""
    while len(os.fsencode(name)) > LONGEST_NAME - room:
        name = name[:-1]
    return name


def _may_replace(paths: Sequence[Path], draft: Draft) -> bool:
    """Tell whether the files are absent, or provably this recording's outputs as we left them."""
    *files, page = paths
    if not any(map(os.path.lexists, paths)):
        return True
    try:
        with page.open("rb") as file:
            head = file.read(MARK_BYTES).decode(errors="replace")
        marks = dict(re.findall(MARK.strip().format(r"(\w+)", '([^"]*)'), head))
        origin = tuple(marks["origin"].split())
        return (
            (origin == draft.origin or not set(origin).isdisjoint(draft.origin))
            and (marks["reviewed"] == "False" or draft.is_review)
            and all(marks[f.suffix[1:]] == _file_digest(f) for f in files if f.exists())
        )
    except OSError, KeyError:
        return False


def _utf8(text: str) -> bytes:
    """A byte of a file's name that is no character becomes "?"."""
    return text.encode(errors="replace")


def _file_digest(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _identity(file: Path) -> str:
    """A WFDB record is one input, by whichever of its files it is named."""
    is_part = file.suffix in (".hea", *WFDB_SIGNAL_FILES) and is_file(file.with_suffix(".hea"))
    return os.path.realpath(file.with_suffix("") if is_part else file)


def _place(file: Path) -> str:
    return os.path.realpath(file).casefold()
