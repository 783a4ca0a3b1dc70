"""Whether a candidate may take the place of the last model."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fed_ecg.federation.aggregation import between
from fed_ecg.model.model import Model, Weights
from fed_ecg.recordings.recording import Floats
from fed_ecg.training.exam import TASKS, mistakes
from fed_ecg.training.lessons import Lessons
from fed_ecg.training.rhythms.pools import Pools

STEPS = (1, 0.5, 0.25)  # shares of the way to a candidate; the first that is no worse is taken


@dataclass(frozen=True)
class Reference:
    """The labelled recordings that a server holds."""

    name: str
    recordings: Sequence[Lessons]  # that no candidate may get worse on
    # Variations of the public recordings that S⁰'s rhythm network learnt from, and their evidence.
    replay: Pools = field(default_factory=dict)
    evidence: float = 0


class Comparison(NamedTuple):
    """The mistakes of two models on the same labels, in each of TASKS."""

    last: Floats
    candidate: Floats

    def worse(self, tolerance: float) -> list[str]:
        """Name the tasks in which the candidate is worse by more than the tolerance and chance."""
        allowed = (1 + tolerance) * self.last + np.sqrt(self.last)
        return [task for task, x in zip(TASKS, self.candidate > allowed, strict=True) if x]

    def figures(self) -> dict[str, dict[str, int]]:
        """Return the mistakes of each task that has any."""
        rows = zip(TASKS, *np.rint(self).astype(int).tolist(), strict=True)
        return {task: {"last": a, "candidate": b} for task, a, b in rows if a or b}


@dataclass(frozen=True)
class Verdict:
    """Plain data, as status files and metrics hold it."""

    step: float  # the share of the way to the candidate that was taken; 0 if it was refused
    reason: str
    reference: dict[str, Any]  # the `Comparison.figures` of the last step tried
    members: dict[str, Any] | None  # the same of their held-out labels, if they were asked


def judge(
    last: Model,
    candidate: Weights,
    reference: Reference,
    ask_members: Callable[[Weights], Comparison | None],
    tolerance: float,
) -> tuple[Weights, Verdict]:
    """Return the weights to share from now on, and why. Members are asked once at most."""
    start = {name: last.weights[name] for name in candidate}
    before = mistakes(last, reference.recordings)
    for step in STEPS:
        weights = between(start, candidate, step)
        own = Comparison(before, mistakes(last.with_weights(weights), reference.recordings))
        if not own.worse(tolerance):
            break
    else:
        reason = _refusal(own, tolerance, f"{reference.name}, even at {step:.0%} of its step")
        return start, Verdict(0, reason, own.figures(), None)
    theirs = ask_members(weights)
    figures = own.figures(), theirs and theirs.figures()
    if theirs and theirs.worse(tolerance):
        reason = _refusal(theirs, tolerance, "the members' held-out labels")
        return start, Verdict(0, reason, *figures)
    where = reference.name + " or on the members' held-out labels" * bool(theirs)
    share = "" if step == 1 else f" at {step:.0%} of its step"
    return weights, Verdict(step, f"Accepted the candidate{share}: no worse on {where}", *figures)


def _refusal(comparison: Comparison, tolerance: float, where: str) -> str:
    figures = comparison.figures()
    counts = ", ".join(
        "{candidate:,} wrong {} against {last:,}".format(task, **figures[task])
        for task in comparison.worse(tolerance)
    )
    return f"Kept the last shared model: the candidate is worse on {where} ({counts})"
