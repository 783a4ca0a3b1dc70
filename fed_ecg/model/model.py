"""A trained model as plain arrays, and its file format."""

import json
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import safetensors.numpy

from fed_ecg.beats.features.sets import FEATURE_SETS, FeatureSet
from fed_ecg.config import Architecture, Personal
from fed_ecg.errors import FedEcgError
from fed_ecg.files import replacing
from fed_ecg.recordings.recording import Floats

Weights = dict[str, Floats]

FORMAT_VERSION = 1
PACKAGED = Path(__file__).parents[1] / "trained" / "classifier.safetensors"


@dataclass(frozen=True)
class Model:
    """Weights, named `base.*` and `head.*`, with all that it takes to use and personalise them."""

    weights: Weights
    architecture: Architecture
    personal: Personal
    trained_on: str

    @property
    def features(self) -> FeatureSet:
        return FEATURE_SETS[self.architecture.features]

    def part(self, prefix: str) -> Weights:
        return {name: array for name, array in self.weights.items() if name.startswith(prefix)}

    def with_weights(self, weights: Weights) -> Self:
        """Return a copy with some or all of the weights replaced."""
        return replace(self, weights=self.weights | weights)

    def also_trained_on(self, data: str) -> Self:
        return replace(self, trained_on=f"{self.trained_on}; {data}")


def save_model(model: Model, path: str | Path) -> None:
    """Write a model as a safetensors file."""
    description = {
        "format_version": FORMAT_VERSION,
        "architecture": model.architecture.model_dump(),
        "personal": model.personal.model_dump(),
        "trained_on": model.trained_on,
    }
    with replacing(Path(path)) as draft:
        safetensors.numpy.save_file(model.weights, draft, {"fed-ecg": json.dumps(description)})


def load_model(path: str | Path | None = None) -> Model:
    """Read a model that `save_model` wrote, by default the one in the package."""
    path = Path(path or PACKAGED)
    if not path.is_file():
        raise FedEcgError(f"there is no model file {path}")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            description = json.loads(file.metadata()["fed-ecg"])
            if description["format_version"] > FORMAT_VERSION:
                raise FedEcgError(f"{path} is from a newer fed-ecg; upgrade to use it")
            return Model(
                file.get_tensors(),
                Architecture(**description["architecture"]),
                Personal(**description["personal"]),
                description["trained_on"],
            )
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise FedEcgError(
            f"{path} is damaged or is no fed-ecg model; `fed-ecg run` and `personalize` write them"
        ) from error
