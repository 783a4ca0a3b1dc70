"""A review from start to end: open the saved labels, have questions answered, write the outputs."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from os import PathLike
from pathlib import Path

from filelock import FileLock, Timeout

from fed_ecg.analysis.result import Analysis
from fed_ecg.errors import FedEcgError
from fed_ecg.model.model import ModelSource, as_model, model_name, save_model
from fed_ecg.progress import log
from fed_ecg.recordings.fingerprints import signal_digests
from fed_ecg.recordings.formats import Source, as_recording
from fed_ecg.recordings.labels import read_labels
from fed_ecg.recordings.recording import Beats, Recording
from fed_ecg.recordings.saved_labels import SUFFIX, SavedLabels
from fed_ecg.reports.outputs import OutputFolder, shortened
from fed_ecg.reviewing.session import Session, ask_oracle
from fed_ecg.summary.summarize import summarize
from fed_ecg.summary.wording import headline
from fed_ecg.training.labelling import check_labels_fit

BUDGET = 50
LOCK = ".{}.lock"


def review(
    source: Source,
    out: str | Path = "results",
    *,
    oracle: str | Path | Beats | None = None,
    budget: int | None = None,
    model: ModelSource = None,
    fs: float | None = None,
    lead: str | None = None,
    port: int = 0,
    browser: bool = True,
) -> Analysis:
    """Have the most informative beats of a recording labelled, and learn from each answer.

    Parameters
    ----------
    source, model, fs, lead
        As for `analyze`.
    out
        The folder for the outputs of `analyze`, the labels and the personal model. A person's
        earlier labels there are taken up again.
    oracle
        What answers in place of a person: an annotator such as "atr", a label file, or beats.
        Without one, a local page is served until it is finished.
    budget
        How many questions the oracle answers; 50 by default.
    port, browser
        The page's port on 127.0.0.1, where 0 picks a free one, and whether to open the page.

    Returns
    -------
    Analysis
        The personal model's classes, with the labels on top.

    Raises
    ------
    FedEcgError
        If an input can't be read, has no heartbeats, or earlier work in `out` would be lost.
    """
    if oracle is None and budget is not None:
        raise FedEcgError("--budget counts an oracle's answers; add --oracle atr, or leave it out")
    if (budget or 0) < 0:
        raise FedEcgError(f"--budget is {budget}; give 0 or more questions")
    start, recording = as_model(model), as_recording(source, fs, lead)
    inputs = [Path(path) for path in (source, oracle) if isinstance(path, str | PathLike)]
    reference = None if oracle is None else _reference(oracle, source, recording)
    name = shortened(recording.name, len(LOCK.format(SUFFIX)))
    labels_path, model_path = Path(out, name + SUFFIX), Path(out, f"{name}.safetensors")
    _check_model_path(model_path, labels_path, model)

    with _only_reviewer(labels_path):
        saved = _saved_labels(labels_path, recording, by_oracle=reference is not None)
        if reference is None:
            from fed_ecg.reviewing.server import serve

            session = Session(recording, start, saved, lambda labels: labels.write(labels_path))
            serve(session, port, browser)
        else:
            session = Session(recording, start, saved)
            ask_oracle(session, reference, BUDGET if budget is None else budget)
        session.saved.write(labels_path)
        analysis, personal = session.result(f"{model_name(model, start)}, corrected in a review")
        personal = personal if personal is start else personal.having_seen(recording)
        extras = {model_path: partial(save_model, personal)}
        paths = [*OutputFolder(Path(out), inputs).write(analysis, extras), labels_path, model_path]
    log.info("\n  ".join([f"{recording.name}: {headline(summarize(analysis))}", *map(str, paths)]))
    return analysis


def _reference(oracle: str | Path | Beats, source: Source, recording: Recording) -> Beats:
    if not isinstance(oracle, Beats):
        path = Path(source) if isinstance(source, str | PathLike) else Path(recording.name)
        oracle = read_labels(oracle, path, recording.fs)
    check_labels_fit(recording, oracle, recording.seconds / 60)
    return oracle


def _check_model_path(path: Path, labels: Path, start: ModelSource) -> None:
    if not path.exists():
        return
    if isinstance(start, str | Path) and path.samefile(start):
        raise FedEcgError(
            f"the review would overwrite its own starting model {path}; choose another --out."
            " To go on with an earlier review, leave out --model: its labels are taken up again"
        )
    if not labels.exists():
        raise FedEcgError(f"{path} is from no review and would be lost; choose another --out")


def _saved_labels(path: Path, recording: Recording, by_oracle: bool) -> SavedLabels:
    """Return the labels to start from. An oracle starts from none, and never replaces a person's."""
    fresh = SavedLabels(signals=signal_digests(recording), by_oracle=by_oracle)
    if not path.exists() or not (saved := SavedLabels.read(path)).steps:
        return fresh
    if set(saved.signals).isdisjoint(fresh.signals):
        raise FedEcgError(
            f"{path} labels another signal of the same name; choose another --out, or give the"
            " --fs and --lead of that review"
        )
    if by_oracle and not saved.by_oracle:
        raise FedEcgError(f"{path} holds a person's labels; give the oracle another --out")
    if saved.by_oracle and not by_oracle:
        log.info(f"Going on from the oracle's answers in {path}")
    return fresh if by_oracle else saved.model_copy(update={"by_oracle": False})


@contextmanager
def _only_reviewer(labels: Path) -> Iterator[None]:
    """Two reviews of one recording would overwrite each other's labels."""
    try:
        labels.parent.mkdir(parents=True, exist_ok=True)
        lock = FileLock(labels.with_name(LOCK.format(labels.name))).acquire(blocking=False)
    except Timeout:
        raise FedEcgError(f"another review is writing {labels}; finish that one first") from None
    except OSError as error:
        raise FedEcgError(
            f"cannot write to {labels.parent}: {error.strerror}; choose another folder with --out"
        ) from error
    with lock:
        yield
