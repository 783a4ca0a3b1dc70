"""Whether a candidate may take the place of the last model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fed_ecg.config import CLASSIFIER, Config
from fed_ecg.federation.aggregation import between, relative_difference
from fed_ecg.model.model import Model, Weights
from fed_ecg.recordings.recording import Floats
from fed_ecg.training.exam import REMIXED, TASKS, mistakes, remix_mistakes
from fed_ecg.training.lessons import Lessons
from fed_ecg.training.rhythms.learning import BEATS_A_FINDING
from fed_ecg.training.rhythms.pools import Pools

STEPS = (1, 0.75, 0.5, 0.25, 0.1)  # shares of the way to a candidate
NETWORKS = {CLASSIFIER: "classifier", "beats": "beats stream", "waves": "waves stream"}
KEPT = "Kept the last shared model"
# Mistakes come in runs, which widens their spread by chance.
RUN = {"beats": 4, "rhythms": 16, "waves": 14}
WORTH = {"findings": BEATS_A_FINDING}  # where tasks are added up; of any other mistake it is 1


@dataclass(frozen=True)
class Reference:
    """The labelled recordings that a server holds."""

    name: str
    recordings: Sequence[Lessons]  # that no candidate may get worse on
    # Variations of the public recordings that S⁰'s rhythm network learnt from, and their evidence.
    replay: Pools = field(default_factory=dict)
    evidence: float = 0


class Comparison(NamedTuple):
    """The mistakes of two models on the same labels: in each of TASKS, and perhaps of REMIXED."""

    last: Floats
    candidate: Floats

    def worse_tasks(self, tolerance: float) -> list[str]:
        """Name the tasks in which the candidate is worse by more than the tolerance and chance."""
        excess, variance = self._excess(tolerance)
        return [task for task, x in zip(self._tasks, excess > variance**0.5, strict=True) if x]

    def worse(self, tolerance: float) -> bool:
        """Tell whether it is so in all tasks together. Few patients can't judge each task apart."""
        excess, variance = self._excess(tolerance)
        worth = np.array([WORTH.get(task, 1) for task in self._tasks])
        return bool(excess @ worth > (variance @ worth**2) ** 0.5)

    def figures(self) -> dict[str, dict[str, int]]:
        """Return the mistakes of each task that has any."""
        rows = zip(self._tasks, *np.rint(self).astype(int).tolist(), strict=True)
        return {task: {"last": a, "candidate": b} for task, a, b in rows if a or b}

    def describe(self, tasks: Sequence[str] = ()) -> str:
        """Give the figures of some tasks, or else of those with more mistakes."""
        return ", ".join(
            "{candidate:,} wrong {} against {last:,}".format(task, **counts)
            for task, counts in self.figures().items()
            if (task in tasks if tasks else counts["candidate"] > counts["last"])
        )

    @property
    def _tasks(self) -> tuple[str, ...]:
        return (*TASKS, *REMIXED)[: len(self.last)]

    def _excess(self, tolerance: float) -> tuple[Floats, Floats]:
        """Return the mistakes beyond the tolerance, and their variance by chance."""
        runs = np.array([RUN.get(task, 1) for task in self._tasks])
        both = np.maximum(0, self.last + self.candidate)  # a secure sum may round below 0
        return self.candidate - (1 + tolerance) * self.last, runs * both


@dataclass(frozen=True)
class Verdict:
    """Plain data, as status files and metrics hold it."""

    step: float  # the furthest that a network went towards the candidate; 0 if it was refused
    reason: str
    reference: dict[str, Any]  # the `Comparison.figures` of what was accepted, or last tried
    members: dict[str, Any] | None  # the same of their held-out labels, if they were asked


def judge(
    last: Model,
    candidate: Weights,
    reference: Reference,
    ask_members: Callable[[Weights], Comparison | None],
    config: Config,
) -> tuple[Weights, Verdict]:
    """Return the weights to share from now on, and why. Members are asked once at most."""
    start, tolerance = last.shared(config), config.guard.tolerance
    model, steps, own = _furthest(last, last.with_weights(candidate), reference, config)
    if not steps:
        return start, Verdict(0, f"{KEPT}: no network has changed", {}, None)
    if not any(steps.values()):
        counts = own.describe(own.worse_tasks(tolerance))
        reason = f"is worse on {reference.name}, even at {STEPS[-1]:.0%} of its step ({counts})"
        return start, Verdict(0, f"{KEPT}: the candidate {reason}", own.figures(), None)
    theirs = ask_members(model.shared(config))
    figures = own.figures(), theirs.figures() if theirs else None
    if theirs and theirs.worse(tolerance):
        reason = f"is worse on the members' held-out labels ({theirs.describe()})"
        return start, Verdict(0, f"{KEPT}: the candidate {reason}", *figures)
    shares = ", ".join(
        f"{x:.0%} of the {NETWORKS[name]}'s step" for name, x in steps.items() if x < 1
    )
    where = reference.name + " or on the members' held-out labels" * bool(theirs)
    reason = f"Accepted the candidate{f' with {shares}' * bool(shares)}: no worse on {where}"
    return model.shared(config), Verdict(max(steps.values()), reason, *figures)


def _furthest(
    last: Model, candidate: Model, reference: Reference, config: Config
) -> tuple[Model, dict[str, float], Comparison]:
    """Move each network in turn as far towards the candidate as the reference allows.

    Return the model, each changed network's step, and its figures, or those of the last refusal.
    """

    def examined(model: Model) -> Floats:
        return np.concatenate([x(model, reference.recordings) for x in (mistakes, remix_mistakes)])

    before = examined(last)
    model, steps, accepted, tried = last, dict[str, float](), None, Comparison(before, before)
    for network, parts in reversed(config.shared_parts.items()):  # the classifier gains least
        start, goal = last.part(*parts), candidate.part(*parts)
        if not relative_difference(start, goal):
            continue
        steps[network] = 0
        for step in STEPS:
            moved = model.with_weights(between(start, goal, step))
            tried = Comparison(before, examined(moved))
            if not tried.worse_tasks(config.guard.tolerance):
                model, steps[network], accepted = moved, step, tried
                break
    return model, steps, accepted or tried
