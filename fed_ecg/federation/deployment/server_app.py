"""The ServerApp of a deployment: the simulation's strategy on secure sums, with a checkpoint."""

import math
import time
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from flwr.app import ConfigRecord, Context, Message, RecordDict
from flwr.serverapp import Grid, ServerApp

from fed_ecg.cache import digest
from fed_ecg.errors import FedEcgError
from fed_ecg.federation.aggregation import flatten, unflatten
from fed_ecg.federation.deployment.checkpoints import load_checkpoint, save_checkpoint
from fed_ecg.federation.deployment.contribution import read_sum, value_limit
from fed_ecg.federation.deployment.members import OUTDATED, Members, Visit
from fed_ecg.federation.deployment.secure_sum import SecureSum
from fed_ecg.federation.deployment.site import Site
from fed_ecg.federation.deployment.status import describe_round, write_status
from fed_ecg.federation.public import public_model
from fed_ecg.federation.records import pack
from fed_ecg.federation.simulation.plan import cohort
from fed_ecg.federation.strategy import PersonalisedStrategy
from fed_ecg.model.model import Model, load_model, save_model
from fed_ecg.progress import FLOWER_PREFIX, log, show_progress

IDLE_SECONDS = 0.5

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    """What a plain `flwr run` starts."""
    show_progress(FLOWER_PREFIX)
    site, model, data = (str(context.run_config[key]) for key in ("site", "model", "data"))
    with (folder := Site(site)).claimed():
        SecureStrategy(folder, starting_model(folder, model, data), Patience()).serve(grid)


def starting_model(site: Site, model: str | Path | None, data: str | Path | None) -> Model:
    """Step a, once: from then on the site keeps S⁰."""
    config = site.config
    if model or site.public.exists():
        named = config.pretraining.model_copy(update={"model": str(model or site.public)})
        public = public_model(config.model_copy(update={"pretraining": named}), [])
    else:
        records, _ = cohort(config, Path(data) if data else None, with_patients=False)
        public = public_model(config, records)
    if not site.public.exists():
        save_model(public, site.public)
    elif not np.array_equal(flatten(public.weights), flatten(load_model(site.public).weights)):
        raise FedEcgError(f"{site.path} began with another public model; leave out --model")
    return public


@dataclass(frozen=True)
class Patience:
    """How the server treats missing clients."""

    quorum: float = 0.6  # the share of the members that a round needs
    timeout: float = 120  # seconds for one reply, and for absent members at the start
    wait: float = 900  # seconds for a quorum
    stay: bool = False  # whether to go on serving when every member has its model

    def __post_init__(self) -> None:
        if (
            not 0.5 < self.quorum <= 1
        ):  # or two halves could each give away one of a client's secrets
            raise FedEcgError("--quorum is a share of the members, above 0.5 and at most 1")
        if not (self.timeout > 0 and self.wait > 0):
            raise FedEcgError("--timeout and --wait are seconds, above 0")


class SecureStrategy(PersonalisedStrategy):
    """Members come and go, and each round shows the server one sum."""

    def __init__(self, site: Site, public: Model, patience: Patience) -> None:
        super().__init__(site.config, public)
        self.site, self.patience = site, patience
        self.origin = digest(self.config, flatten(public.weights))
        self.unmasking: list[Any] = []  # the last round whose sum was asked for, and its members
        self.served: list[str] = []  # the members that have their final model
        if site.checkpoint.exists():
            self._resume()

    def serve(self, grid: Grid) -> None:
        self.clients = Members(grid, self.site, self.patience.timeout, self._report)
        self._report()
        try:
            self.start(grid, {})
        except FedEcgError as error:
            self._report(str(error))
            raise

    @property
    def quorum(self) -> int:
        share = math.ceil(round(self.patience.quorum * len(self.site.names()), 9))
        return max(share, self.config.privacy.min_clients)

    def enrol(self, grid: Grid, timeout: float) -> None:
        """Step b. Wait for every member, or for a quorum and then `timeout` with no newcomer."""
        most, started = 0, time.monotonic()
        arrival = started
        while not self.over and (count := len(self._present())) < len(self.site.names()):
            now = time.monotonic()
            if count > most:
                most, arrival = count, now
            if count >= self.quorum and now > arrival + self.patience.timeout:
                return
            if count < self.quorum and now > started + self.patience.wait:
                raise self._no_quorum()
            time.sleep(IDLE_SECONDS)

    def run_round(self, grid: Grid, number: int, timeout: float) -> None:
        """Steps d to f, tried again for as long as a quorum may still come."""
        deadline = time.monotonic() + self.patience.wait
        while not self._attempt(number):
            if time.monotonic() > deadline:
                raise self._no_quorum()
            time.sleep(4 * IDLE_SECONDS)
        self._save()
        log.info(describe_round(self.history[-1], self.rounds.limit))

    def conclude(self, grid: Grid, timeout: float) -> None:
        """Step g, for each member whenever it comes."""
        patients = max((each["clients"] for each in self.history), default=0)
        save_model(self.shared_model(patients), self.site.shared)
        final = RecordDict({"final": pack({"aggregate": self._sent} if self.history else {})})
        announced = None
        while True:
            done = self.clients.tell_once(
                "final",
                self._present(),
                lambda nodes: [Message(final, n, "evaluate") for n in nodes],
            )
            if new := {visit.name for visit in done}.difference(self.served):
                self.served = sorted([*self.served, *new])
                self._save()
            awaited = [name for name in self.site.names() if name not in self.served]
            if not awaited and not self.patience.stay:
                log.info(f"Every member has its model. A newcomer can use {self.site.shared}")
                return
            if awaited != announced:
                log.info(f"Serving the final model to {', '.join(awaited) or 'newcomers'}")
            announced = awaited
            time.sleep(IDLE_SECONDS)

    def _attempt(self, number: int) -> bool:
        names = {visit.node: visit.name for visit in self._present()}
        if len(names) < (quorum := self.quorum):
            return False
        started = time.monotonic()
        secure = SecureSum(self.clients, number, self._sent, quorum, value_limit(self.config))
        if not (group := sorted(names[node] for node in secure.collect(names))):
            return False
        members = len({*self.site.names(), *group})
        entry = {"round": number, "clients": 0, "members": members, "settled": None}
        # Two sums of one round, one with a client and one without, would give its update away.
        if self.unmasking[:1] != [number] or self.unmasking == [number, group]:
            self.unmasking = [number, group]
            self._save()
            if (total := secure.unmask()) is None:
                return False
            mean, settled = read_sum(total, self.shared)
            self.update(mean, settled, members)
            counted = number > 1 and not self.config.privacy.epsilon
            entry |= {"clients": len(group), "settled": settled if counted else None}
        self.history.append(entry | {"seconds": round(time.monotonic() - started, 2)})
        return True

    def _present(self) -> set[Visit]:
        """Return the members that are connected, having sent S⁰ to those that just came."""
        return self.clients.tell_once(
            "public",
            self.clients.connected(),
            lambda nodes: self.configure_enrolment({node: ConfigRecord() for node in nodes}),
        )

    def _no_quorum(self) -> FedEcgError:
        present = {visit.name for visit in self._present()}
        absent = ", ".join(name for name in self.site.names() if name not in present)
        outdated = "".join(f"; {name} {OUTDATED}" for name in sorted(self.clients.outdated))
        return FedEcgError(
            f"round {len(self.history) + 1} had no quorum of {self.quorum} working clients within"
            f" {self.patience.wait:g} s (not connected: {absent or 'none'}{outdated}); start,"
            " repair or add clients, then start the server again to resume"
        )

    @property
    def _sent(self) -> np.ndarray:
        return flatten(self.shared).astype(np.float32)

    def _save(self) -> None:
        arrays = {"shared": flatten(self.shared), "previous": flatten(self.previous)}
        save_checkpoint(self.site.checkpoint, arrays, **{key: vars(self)[key] for key in _KEPT})
        self._report()

    def _resume(self) -> None:
        arrays, facts = load_checkpoint(self.site.checkpoint)
        if facts["origin"] != self.origin:
            raise FedEcgError(
                f"the config or public model in {self.site.path} has changed since the rounds"
                " began; restore it, or set up a new federation"
            )
        vars(self).update({key: facts[key] for key in _KEPT})
        self.shared, self.previous = (
            unflatten(arrays[k], self.shared) for k in ("shared", "previous")
        )
        log.info(f"Resuming after round {len(self.history)}")

    def _report(self, error: str | None = None) -> None:
        write_status(
            self.site,
            connected=sorted(visit.name for visit in self.clients.visits),
            served=self.served,
            rounds=self.history,
            ending=self.ending() if self.over else None,
            error=error,
        )


_KEPT = ("origin", "history", "converged", "unmasking", "served")
