"""Where a server's rounds stand. With the strategy's aggregates, that is its checkpoint."""

from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any, Self

from fed_ecg.cache import digest
from fed_ecg.errors import FedEcgError
from fed_ecg.federation.aggregation import flatten, unflatten
from fed_ecg.federation.checkpoint import Checkpoint
from fed_ecg.federation.strategy import PersonalisedStrategy
from fed_ecg.progress import log


@dataclass
class Journal:
    """These names are part of a stored format. Release 0.1.0 wrote the first four."""

    origin: str  # a digest of the config and S⁰
    history: list[dict[str, Any]] = field(default_factory=list)  # of every round
    unmasking: list[Any] = field(default_factory=list)  # the last round summed, and its clients
    served: list[str] = field(default_factory=list)  # the clients that have `version`
    version: int = 0  # that the strategy holds as accepted
    cycle: int = 1
    asked: int = 0  # the last round for which a client may have trained
    members: list[str] = field(default_factory=list)  # in any sum of this cycle
    checkers: list[str] = field(default_factory=list)  # in this cycle's check, once it is summed
    unchecked: bool = False  # whether this cycle's result was handed out before there was a guard

    @classmethod
    def resumed(cls, path: Path, strategy: PersonalisedStrategy) -> Self:
        """Take a new strategy to the checkpoint, if there is one."""
        config = strategy.config
        beyond_repr = filter(None, (config.rhythms, config.privacy.rounds))
        origin = digest(config, flatten(strategy.public.weights), *beyond_repr)
        if not path.exists():
            return cls(origin)
        saved = Checkpoint.read(path)
        facts = dict(saved.facts)
        if facts["origin"] != origin:
            raise FedEcgError(
                f"the config or public model in {path.parent} has changed since the rounds"
                " began; restore it, or set up a new federation"
            )
        strategy.round, strategy.converged = len(facts["history"]), facts.pop("converged")
        strategy.earlier_rounds = facts.pop("earlier_rounds", 0)
        strategy.shared, strategy.previous = (
            unflatten(saved.arrays[key], strategy.shared) for key in ("shared", "previous")
        )
        if "cycle" not in facts:
            last_group = facts["unmasking"][1] if facts["unmasking"] else []
            facts |= {"asked": strategy.round + 1, "members": last_group}
            facts["unchecked"] = bool(facts["served"])
        log.info(f"Resuming after round {strategy.round}")
        return cls(**facts)

    def write(self, path: Path, strategy: PersonalisedStrategy) -> None:
        arrays = {"shared": flatten(strategy.shared), "previous": flatten(strategy.previous)}
        facts = {"converged": strategy.converged, "earlier_rounds": strategy.earlier_rounds}
        Checkpoint(arrays, asdict(self) | facts).write(path)

    def begin_cycle(self) -> None:
        self.cycle, self.members, self.checkers, self.unchecked = self.cycle + 1, [], [], False
