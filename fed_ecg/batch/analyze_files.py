"""Workers analyse files and draft their outputs, and this process names them in the inputs' order."""

from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

from fed_ecg.analysis.analyze import analyze
from fed_ecg.batch.workers import Death, in_processes
from fed_ecg.errors import FedEcgError
from fed_ecg.files import place_for_drafts
from fed_ecg.model.model import Model, ModelSource, as_model, model_name
from fed_ecg.reports.outputs import Draft, OutputFolder, draft_outputs

UNFORESEEN = "check the file and the free memory, and if both are sound, report this as a bug"


@dataclass(frozen=True)
class Success:
    file: Path
    headline: str
    paths: list[Path]  # of all outputs, the page last


@dataclass(frozen=True)
class Failure:
    file: Path
    message: str  # names the file, the cause and the remedy


def analyze_files(
    files: Sequence[Path],
    out: Path,
    fs: float | None = None,
    lead: str | None = None,
    model: ModelSource = None,
) -> Generator[Success | Failure]:
    """Analyse each recording once, write its outputs to `out`, and yield the outcomes in order.

    A bad model raises FedEcgError, but whatever one file does, the rest get their turn. Closing the
    generator ends the work and leaves only the outputs that it has yielded.
    """
    folder = OutputFolder(out, files)
    with place_for_drafts(out) as place:
        loaded = as_model(model)
        work = partial(_draft, place, fs, lead, loaded, model_name(model, loaded))
        with closing(in_processes(work, folder.inputs)) as drafts:
            for file, draft in zip(folder.inputs, drafts, strict=True):
                if isinstance(draft, Death):
                    cause = f"its process ended with status {draft.exit_code}"
                    yield Failure(file, f"{file}: {cause}; {UNFORESEEN}")
                else:
                    yield _publish(folder, file, draft) if isinstance(draft, Draft) else draft


def _draft(
    place: Path, fs: float | None, lead: str | None, model: Model, called: str, file: Path
) -> Draft | Failure:
    try:
        return draft_outputs(replace(analyze(file, fs, lead, model), model_name=called), place)
    except Exception as error:
        return _failure(file, error)


def _publish(folder: OutputFolder, file: Path, draft: Draft) -> Success | Failure:
    try:
        return Success(file, draft.headline, folder.publish(draft))
    except Exception as error:
        return _failure(file, error)


def _failure(file: Path, error: Exception) -> Failure:
    cause = str(error) if isinstance(error, FedEcgError) else f"{error!r}; {UNFORESEEN}"
    return Failure(file, cause if str(file) in cause else f"{file}: {cause}")
