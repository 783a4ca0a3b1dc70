"""Writing files so that a failure leaves the old content or the new, never a part."""

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from shutil import rmtree

from fed_ecg.errors import FedEcgError


class WriteError(FedEcgError, OSError):
    """An OSError that says what could not be written, and what to do."""

    def __str__(self) -> str:
        full = self.errno in (errno.ENOSPC, errno.EDQUOT, None)  # NumPy's short writes have none
        remedy = "free some space, or choose another place" if full else "choose another place"
        return f"cannot write {self.filename}: {self.strerror}; {remedy}"


@contextmanager
def writing(path: str | Path) -> Iterator[None]:
    """Explain an OSError as a failure to write `path`."""
    try:
        yield
    except OSError as error:
        raise WriteError(error.errno, error.strerror or str(error), path) from error


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a draft path of the same name, which replaces `path` if the block succeeds."""
    with writing(path), place_for_drafts(path.parent) as place:
        place.mkdir(0o700, parents=True)
        yield (draft := place / path.name)
        _flush(draft)
        draft.replace(path)


@contextmanager
def place_for_drafts(folder: Path) -> Iterator[Path]:
    """Yield an unused path within `folder`, for a folder that is gone again after the block."""
    place = folder / f".draft-{os.urandom(6).hex()}"
    try:
        yield place
    finally:
        rmtree(place, ignore_errors=True)


def replace_all(paths: Sequence[Path], drafts: Sequence[Path]) -> None:
    """Move each draft to its path. If one cannot be moved, all paths keep their old files."""
    for draft in drafts:
        _flush(draft)
    with ExitStack() as undo:
        for index, (draft, path) in enumerate(zip(drafts, paths, strict=True)):
            old = draft.with_name(f"old-{index}")
            # Each undoing is noted first, since Ctrl-C may come between any two steps.
            if path.is_file():
                undo.callback(_move_if_present, old, path)
                path.replace(old)
            undo.callback(_take_back, path, draft)
            draft.replace(path)
        undo.pop_all()


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically. A byte of a file's name that is no character becomes "?"."""
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace")


def is_file(path: str | Path) -> bool:
    """Unlike `Path.is_file`, this says no to a name that is too long for any file."""
    return os.path.isfile(path)  # noqa: PTH113


def _move_if_present(source: Path, target: Path) -> None:
    if os.path.lexists(source):
        source.replace(target)


def _take_back(path: Path, draft: Path) -> None:
    if not draft.exists():
        path.unlink()


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
