"""Writing files so that a failure leaves the old content or the new, never a part."""

import errno
import os
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from tempfile import TemporaryDirectory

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
    with writing(path), _drafts([path]) as (draft,):
        yield draft
        _flush(draft)
        draft.replace(path)


@contextmanager
def replacing_all(paths: Sequence[Path]) -> Iterator[list[Path]]:
    """Yield drafts for files of one folder. They replace all of the files, or none."""
    with writing(f"to {paths[0].parent}"), _drafts(paths) as drafts, ExitStack() as undo:
        yield drafts
        for draft in drafts:
            _flush(draft)
        for index, (draft, path) in enumerate(zip(drafts, paths, strict=True)):
            if path.is_file():
                undo.callback(path.replace(draft.with_name(f"old-{index}")).replace, path)
            undo.callback(draft.replace(path).unlink)
        undo.pop_all()


def write_text(path: Path, text: str) -> None:
    """Write UTF-8 text atomically. A byte of a file's name that is no character becomes "?"."""
    with replacing(path) as draft:
        draft.write_text(text, encoding="utf-8", errors="replace")


def is_file(path: str | Path) -> bool:
    """Unlike `Path.is_file`, this says no to a name that is too long for any file."""
    return os.path.isfile(path)  # noqa: PTH113


@contextmanager
def _drafts(paths: Sequence[Path]) -> Iterator[list[Path]]:
    paths[0].parent.mkdir(parents=True, exist_ok=True)
    with TemporaryDirectory(dir=paths[0].parent, prefix=".draft-") as folder:
        yield [Path(folder, path.name) for path in paths]


def _flush(path: Path) -> None:
    with path.open("rb+") as file:
        os.fsync(file.fileno())
