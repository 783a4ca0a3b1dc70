"""Which of a site's recordings are most worth reviewing next."""

import csv
import io
from pathlib import Path

from fed_ecg.files import write_text
from fed_ecg.model.model import Model
from fed_ecg.parallel import in_threads
from fed_ecg.training.cohort import Cohort
from fed_ecg.training.exam import doubt


def write_review_next(path: Path, model: Model, cohort: Cohort) -> list[str]:
    """Write a table of the unlabelled recordings, the most doubtful first. Return them in order."""
    doubts = in_threads(lambda each: (doubt(model, each), each.name), cohort.unlabelled)
    ranked = sorted(doubts, key=lambda row: (-row[0], row[1]))
    table = csv.writer(text := io.StringIO(), lineterminator="\n")
    table.writerow(["recording", "doubt"])
    table.writerows((_as_text(name), f"{value:.2f}") for value, name in ranked)
    write_text(path, text.getvalue())
    return [name for _, name in ranked]


def _as_text(path: str) -> str:
    """Spell a path so that no spreadsheet takes it for a number, a date or a formula."""
    return path if Path(path).is_absolute() else f"./{path}"
