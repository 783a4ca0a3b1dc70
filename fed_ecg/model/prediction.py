"""What a model makes of beats."""

import torch

from fed_ecg.model.consensus import with_like_beats
from fed_ecg.model.model import Model
from fed_ecg.recordings.recording import Floats
from fed_ecg.training.loop import _network, _one_thread


def predict(model: Model, features: Floats) -> Floats:
    """Return the probability of each class for consecutive beats of one recording."""
    probabilities = torch.from_numpy(embed(model, features)[1]).softmax(dim=1)
    if model.architecture.like_beats and "correction.weight" not in model.weights:
        points = torch.from_numpy(model.features.likeness(features))
        with _one_thread():
            probabilities = with_like_beats(probabilities, points, model.architecture.like_beats)
    return (probabilities.log() / model.architecture.temperature).softmax(dim=1).numpy()


def embed(model: Model, features: Floats) -> tuple[Floats, Floats]:
    """Return each beat's features with its embedding after them, and its logits."""
    network, inputs = _network(model), torch.from_numpy(features)
    with _one_thread(), torch.inference_mode():
        embedding = torch.cat([network.base(block) for block in inputs.split(1024)])
        logits = network.logits(inputs, embedding).mean(dim=1)
        return torch.cat([inputs, embedding.flatten(1)], dim=1).numpy(), logits.numpy()
