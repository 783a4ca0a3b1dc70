"""No model may be scored on a patient that it has learnt from."""

import json
import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache
from pathlib import Path

from fed_ecg.errors import FedEcgError
from fed_ecg.model.model import Model, load_model


@dataclass(frozen=True)
class Seen:
    """A record that the starting model learns or has learnt from."""

    name: str
    marks: frozenset[str] | None  # from `fingerprints`; None if the model only names the record


def seen_by(path: Path) -> list[Seen]:
    """Return all that a model's file, and the folder of the run that wrote it, tell of its data."""
    model = load_model(path)
    seen, metrics = set(_own(model)), path.parent.parent / "metrics.json"
    if path.parent.name == "models" and metrics.is_file():
        # A model for sharing identifies no private patient, but each patient's own model does.
        names = ["public"]
        if "a federation" in model.trained_on:
            run = json.loads(metrics.read_text(encoding="utf-8"))
            names += [*run.get("patients", ()), *run.get("sites", ())]
        for name in names:
            other = path.with_name(f"{name}.safetensors")
            known = load_model(other).fingerprints if other.is_file() else {}
            seen |= {Seen(*each) for each in known.items()} if known else {Seen(name, None)}
    return sorted(seen, key=lambda each: each.name)


def check_unseen(
    patient: Path, marks: frozenset[str], seen: list[Seen], model: Path | None
) -> None:
    """Refuse a patient that `model`, or else pretraining, learns from."""
    for record in seen:
        if record.marks is None and record.name == patient.name:
            raise FedEcgError(
                f"{model} has learnt from a record named {record.name}, and holds no fingerprint"
                f" of it; leave out patient {patient}, or rename it if it is another recording"
            )
        if record.marks and not marks.isdisjoint(record.marks):
            raise FedEcgError(
                f"{model} has learnt from the signal of patient {patient} (as {record.name}), so"
                " the figures would be too good; leave out that patient, or pretraining.model"
                if model
                else f"patient {patient} is the public record {record.name}, whose labels"
                " pretraining sees; give --clients a folder without the DS1 records"
            )


def _own(model: Model) -> Iterator[Seen]:
    yield from (Seen(*each) for each in model.fingerprints.items())
    listed = re.match(r"(?:public|synthetic) records ([^;]*)", model.trained_on)
    for name in listed[1].split(", ") if listed else ():
        if name not in model.fingerprints:
            yield Seen(name, _packaged().fingerprints.get(name))


@cache
def _packaged() -> Model:
    """It knows the signals of DS1 and svdb, which an older model only names."""
    return load_model()
