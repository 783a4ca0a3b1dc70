"""How a model does on recordings that wait as lessons: its mistakes, and its doubts."""

from collections.abc import Iterator, Sequence

import numpy as np

from fed_ecg.analysis.classify import joined
from fed_ecg.config import CLASSIFIER
from fed_ecg.model.model import Model
from fed_ecg.model.prediction import embed, predict
from fed_ecg.model.rhythms import Kind, Wave, read_beats, read_finding, read_ticks
from fed_ecg.parallel import in_threads
from fed_ecg.recordings.recording import CLASSES, UNLABELLED, Floats, N
from fed_ecg.training.lessons import FULL, Lessons
from fed_ecg.training.rhythms.learning import BEATS_A_FINDING
from fed_ecg.training.rhythms.truth import Mask

# What can be wrong: a beat's class, a beat's rhythm, VT or VF in 0.18 s, or a recording's finding.
TASKS = ("beats", "rhythms", "waves", "findings")
# Real beats that a classifier has learnt hide a shift between N and the rest. New remixes show it.
REMIXED = ("synthetic normal beats", "synthetic ectopic beats")
MOST_EXAMINED = 500  # recordings; more would tell little more

Answers = tuple[str, Floats, Mask]  # a task, rows of probabilities, and what labels allow in each


def mistakes(model: Model, recordings: Sequence[Lessons]) -> Floats:
    """Count the wrong answers in each of TASKS. No recording counts for more than FULL answers."""

    def own(each: Lessons) -> Floats:
        wrong, asked = np.zeros(len(TASKS)), np.zeros(len(TASKS))
        for task, probabilities, allowed in _answers(model, each):
            rows = np.flatnonzero(allowed.any(axis=1) & ~allowed.all(axis=1))
            wrong[TASKS.index(task)] += (~allowed[rows, probabilities[rows].argmax(axis=1)]).sum()
            asked[TASKS.index(task)] += len(rows)
        return wrong * FULL / np.maximum(asked, FULL)

    return sum(in_threads(own, recordings[:MOST_EXAMINED]), np.zeros(len(TASKS)))


def remix_mistakes(model: Model, recordings: Sequence[Lessons]) -> Floats:
    """Count the classifier's mistakes in the recordings' remixes, as REMIXED."""

    def own(each: Lessons) -> Floats:
        remixes = each.examples("practice")
        wrong = remixes.classes[embed(model, remixes.features)[1].argmax(axis=1) != remixes.classes]
        return np.bincount(wrong != N, minlength=2).astype(float)

    having = [each for each in recordings if each.facts.evidence[CLASSIFIER]]
    return sum(in_threads(own, having[:MOST_EXAMINED]), np.zeros(len(REMIXED)))


def doubt(model: Model, recording: Lessons) -> float:
    """Return how many of its beats the model expects to have wrong. A finding counts for several."""
    worth = {"beats": 1, "findings": BEATS_A_FINDING}
    return sum(
        worth[task] * float((1 - probabilities.max(axis=1)).sum())
        for task, probabilities, _ in _answers(model, recording, with_waves=False)
        if task in worth
    )


def _answers(model: Model, each: Lessons, with_waves: bool = True) -> Iterator[Answers]:
    """Yield the networks' own answers, before any rule."""
    if not each.facts.tracks and (each.facts.evidence[CLASSIFIER] or not each.is_labelled):
        real = each.examples("real")
        allowed = real.classes[:, None] == np.arange(len(CLASSES))
        yield "beats", predict(model, real.features), allowed
    for _, (beats, ticks) in each.rhythm_examples(real=True):
        if beats:
            track = beats.load()
            features = track.inputs.astype(np.float32)
            opinion, own = read_beats(model, features), features[:, : model.features.size]
            both = joined(model, predict(model, own), opinion.kinds)
            yield "beats", both, track.allowed[:, : len(CLASSES)]
            yield "rhythms", opinion.rhythms, track.allowed[:, len(Kind) :]
            if track.finding != UNLABELLED or not each.is_labelled:
                finding = read_finding(model, features)[None]
                yield "findings", finding, np.arange(finding.size)[None] == track.finding
        if ticks and with_waves:
            track = ticks.load()
            waves = read_ticks(model, track.inputs[..., [0, -1]].transpose(2, 0, 1)[None])
            other, either = [Wave.OTHER], slice(Wave.VT, None)  # people disagree on VT and VF
            allowed = np.c_[track.allowed[:, other], track.allowed[:, either].any(axis=1)]
            yield "waves", np.c_[waves[:, other], waves[:, either].sum(axis=1)], allowed
