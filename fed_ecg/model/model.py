"""A trained model as plain arrays, and its file format."""

import hashlib
import json
from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Any, Self

import numpy as np
import safetensors.numpy

from fed_ecg.beats.features.sets import FEATURE_SETS, FeatureSet
from fed_ecg.config import PACKAGED, RHYTHM, Architecture, Config, Personal
from fed_ecg.errors import FedEcgError
from fed_ecg.files import is_file, replacing
from fed_ecg.model.integrity import are_in_range, look_whole, misfit_of_rhythm_network
from fed_ecg.recordings.fingerprints import fingerprints
from fed_ecg.recordings.recording import Floats, Recording

Weights = dict[str, Floats]

FORMAT_VERSION = 2  # version 1 has no rhythm network, and may lack `digest` and `fingerprints`


@dataclass(frozen=True)
class Model:
    """Weights with all that it takes to use and personalise them.

    The beat classifier's are named `base.*` and `head.*`. The rhythm network's, if the model has
    one of its own, are `rhythm.base.*` and `rhythm.head.*`.
    """

    weights: Weights
    architecture: Architecture
    personal: Personal
    trained_on: str
    fingerprints: Mapping[str, frozenset[str]] = field(
        default_factory=dict, repr=False
    )  # by record
    is_personal: bool = False  # whether the classifier is fitted to one patient's labels
    version: str | None = None  # of the shared model that it is or grew from

    @property
    def features(self) -> FeatureSet:
        return FEATURE_SETS[self.architecture.features]

    @property
    def votes(self) -> bool:
        """Whether like beats vote. They would outvote what a review's correction has learnt."""
        return bool(self.architecture.like_beats) and "correction.weight" not in self.weights

    @property
    def joins(self) -> bool:
        """Whether its rhythm network has a say in each class. It would outvote a patient's labels."""
        return bool(self.rhythm) and not self.is_personal

    @cached_property
    def classifier(self) -> Weights:
        return {name: x for name, x in self.weights.items() if not name.startswith(RHYTHM)}

    @cached_property
    def rhythm(self) -> Weights:
        """The weights of its own rhythm network, if it has one."""
        return {name: x for name, x in self.weights.items() if name.startswith(RHYTHM)}

    @cached_property
    def digest(self) -> str:
        """Identifies the weights."""
        return _digest(self.weights, {})

    def part(self, *prefixes: str) -> Weights:
        """Return the weights whose names start as one of these."""
        return {name: array for name, array in self.weights.items() if name.startswith(prefixes)}

    def shared(self, config: Config) -> Weights:
        """Return the weights that a federation shares."""
        return self.part(*(prefix for parts in config.shared_parts.values() for prefix in parts))

    def with_weights(self, weights: Weights) -> Self:
        """Return a copy with some or all of the weights replaced."""
        return replace(self, weights=self.weights | weights)

    def also_trained_on(self, data: str) -> Self:
        return replace(self, trained_on=f"{self.trained_on}; {data}")

    def personalised_on(self, labels: str) -> Self:
        return replace(self.also_trained_on(labels), is_personal=True)

    def having_seen(self, recording: Recording, name: str = "its own patient") -> Self:
        """Return a copy that knows a recording again, so that it is never scored on it."""
        return self.knowing(fingerprints(recording), name)

    def knowing(self, marks: frozenset[str], name: str) -> Self:
        """As `having_seen`, from fingerprints."""
        marks = marks.union(self.fingerprints.get(name, ()))
        return replace(self, fingerprints={**self.fingerprints, name: marks})


ModelSource = str | Path | Model | None


def as_model(model: ModelSource) -> Model:
    """Load a model's file, by default the one in the package."""
    if isinstance(model, Model):
        return _with_fitting_rhythm(check_usable(model), "the model")
    return load_model(model)


def model_name(source: ModelSource, model: Model) -> str:
    """Name a model for a report. It comes loaded, since its file may have been replaced since."""
    if isinstance(source, Model):
        name = f"a model trained on {model.trained_on}"
    else:
        name = Path(source).name if source else "the packaged model"
    version = f"{model.version}, " if model.version else ""
    return f"{name} ({version}weights {model.digest[:8]})"


def check_usable(model: Model) -> Model:
    """Refuse weights that would give NaN for a probability."""
    if not are_in_range(model.weights):
        raise FedEcgError(
            "the model's weights are NaN or huge; train it with a lower learning_rate"
        )
    return model


def save_model(model: Model, path: str | Path) -> None:
    """Write a model as a safetensors file, atomically. Only its owner may read it.

    Parameters
    ----------
    model
        From `load_model`, `personalize` or `pretrain`.
    path
        The file, which is replaced if it exists.

    Raises
    ------
    FedEcgError
        If the weights are NaN or huge, or the file can't be written.
    """
    weights = {name: np.ascontiguousarray(x) for name, x in check_usable(model).weights.items()}
    description = {
        "format_version": FORMAT_VERSION,
        "architecture": model.architecture.model_dump(),
        "personal": model.personal.model_dump(),
        "trained_on": model.trained_on,
        "is_personal": model.is_personal,
        "fingerprints": {
            name: " ".join(sorted(marks)) for name, marks in model.fingerprints.items()
        },
        **({"version": model.version} if model.version else {}),
    }
    metadata = {"fed-ecg": json.dumps(description | {"digest": _digest(weights, description)})}
    with replacing(Path(path)) as draft:
        draft.touch(0o600)
        draft.write_bytes(safetensors.numpy.save(weights, metadata))  # `save_file` hides an OSError


def load_model(path: str | Path | None = None) -> Model:
    """Read a model. No code is run from its file.

    Parameters
    ----------
    path
        A file that any release of fed-ecg wrote. By default, the one in the package.

    Returns
    -------
    Model
        Weights as NumPy arrays, with their settings. `trained_on` describes what they learnt from.

    Raises
    ------
    FedEcgError
        If the file is absent, damaged, or from a newer release, or its rhythm network is not whole.
    """
    path = Path(path or PACKAGED)
    if not is_file(path):
        raise FedEcgError(f"there is no model file {path}")
    try:
        with safetensors.safe_open(path, "numpy") as file:
            description = json.loads(file.metadata()["fed-ecg"])
            if description["format_version"] > FORMAT_VERSION:
                raise FedEcgError(f"{path} is from a newer fed-ecg; upgrade to use it")
            weights = file.get_tensors()
        architecture = Architecture(**description["architecture"])
        if "digest" in description or "fingerprints" in description:
            whole = description.pop("digest") == _digest(weights, description)
        else:
            whole = look_whole(weights, architecture)
        if not (whole and are_in_range(weights)):
            raise FedEcgError(
                f"{path} is damaged: it is not as it was saved; copy or make it again"
            )
        marks = {
            name: frozenset(x.split()) for name, x in description.get("fingerprints", {}).items()
        }
        personal = Personal(**description["personal"])
        trained_on, is_personal = description["trained_on"], description.get("is_personal", False)
        version = description.get("version")
        model = Model(weights, architecture, personal, trained_on, marks, is_personal, version)
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise FedEcgError(
            f"{path} is damaged or is no fed-ecg model; `fed-ecg run` and `personalize` write them"
        ) from error
    return model if path == PACKAGED else _with_fitting_rhythm(model, str(path))


def _with_fitting_rhythm(model: Model, name: str) -> Model:
    """A model has a whole rhythm network, or none."""
    if model.rhythm and (misfit := misfit_of_rhythm_network(model.rhythm)):
        raise FedEcgError(
            f"the rhythm network of {name} is not this fed-ecg's: {misfit}; make the model again"
        )
    return model


def _digest(weights: Weights, description: dict[str, Any]) -> str:
    """Spelt out here, since it is part of the format."""
    layout = {name: [array.dtype.str, array.shape] for name, array in weights.items()}
    total = hashlib.sha256(json.dumps([description, layout], sort_keys=True).encode())
    for name in sorted(weights):
        total.update(weights[name].tobytes())
    return total.hexdigest()
