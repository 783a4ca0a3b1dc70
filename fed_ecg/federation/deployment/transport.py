"""A deployment's transport: clients come and go, and each round shows the strategy one sum."""

import math
import time
from dataclasses import dataclass
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import Grid

from fed_ecg.cache import digest
from fed_ecg.errors import FedEcgError
from fed_ecg.federation.aggregation import flatten, unflatten
from fed_ecg.federation.checkpoint import Checkpoint
from fed_ecg.federation.deployment.attendance import OUTDATED, Attendance, Visit
from fed_ecg.federation.deployment.folders import ServerFolder
from fed_ecg.federation.deployment.secure_sum import SecureSum, read_sum, value_limit
from fed_ecg.federation.deployment.status import describe_round, write_status
from fed_ecg.federation.strategy import PersonalisedStrategy
from fed_ecg.federation.transport import Configure, pack, unpack
from fed_ecg.model.model import Model, save_model
from fed_ecg.progress import log

IDLE_SECONDS = 0.5


@dataclass(frozen=True)
class Patience:
    """How the server treats missing clients."""

    quorum: float = 0.6  # the share of the clients that a round needs
    timeout: float = 120  # seconds for one reply, and for absent clients at the start
    wait: float = 900  # seconds for a quorum
    stay: bool = False  # whether to go on serving when every client has its model

    def __post_init__(self) -> None:
        # Two halves could each give away one of a client's secrets.
        if not 0.5 < self.quorum <= 1:
            raise FedEcgError("--quorum is a share of the clients, above 0.5 and at most 1")
        if not (self.timeout > 0 and self.wait > 0):
            raise FedEcgError("--timeout and --wait are seconds, above 0")


class SecureTransport:
    """Carries a strategy's messages, and keeps its checkpoint and status in the server's folder."""

    def __init__(self, folder: ServerFolder, public: Model, patience: Patience) -> None:
        self.folder, self.config, self.patience = folder, folder.config, patience
        self.strategy = PersonalisedStrategy(self.config, public)
        self.size = len(folder.names())
        self.present: set[Visit] = set()
        self.origin = digest(self.config, flatten(public.weights))
        self.history: list[dict[str, Any]] = []
        self.unmasking: list[Any] = []  # the last round whose sum was asked for, and its clients
        self.served: list[str] = []  # the clients that have their final model
        if folder.checkpoint.exists():
            self._resume()

    def serve(self, grid: Grid) -> None:
        """Run the strategy until every client has its model."""
        self.attendance = Attendance(grid, self.folder, self.patience.timeout, self._report)
        self._report()
        try:
            self.strategy.start(self)
        except FedEcgError as error:
            self._report(str(error))
            raise

    def get_node_ids(self) -> list[int]:
        return sorted(visit.node for visit in self.present)

    def name(self, node: int) -> str:
        return "group"  # no reply is one client's own

    def enrol(self, content: RecordDict) -> None:
        """Wait for every client, or for a quorum and then `timeout` with no newcomer."""
        self.enrolment = content
        most, started = 0, time.monotonic()
        arrival = started
        while not self.strategy.over and (count := len(self._admit())) < len(self.folder.names()):
            now = time.monotonic()
            if count > most:
                most, arrival = count, now
            if count >= self._quorum and now > arrival + self.patience.timeout:
                return
            if count < self._quorum and now > started + self.patience.wait:
                raise self._no_quorum()
            time.sleep(IDLE_SECONDS)

    def train(self, number: int, configure: Configure) -> list[Message]:
        """Try a round for as long as a quorum may still come."""
        deadline = time.monotonic() + self.patience.wait
        while (replies := self._attempt(number, configure)) is None:
            if time.monotonic() > deadline:
                raise self._no_quorum()
            time.sleep(4 * IDLE_SECONDS)
        return replies

    def close_round(self, number: int) -> None:
        self._save()
        log.info(describe_round(self.history[-1], self.config.rounds.limit))

    def evaluate(self, configure: Configure) -> list[Message]:
        """Serve each client whenever it comes. None tells its score."""
        patients = max((each["clients"] for each in self.history), default=0)
        save_model(self.strategy.shared_model(patients), self.folder.shared)
        announced = None
        while True:
            done = self.attendance.tell_once(
                "final", self._admit(), lambda: list(map(_as_final, configure()))
            )
            if new := {visit.name for visit in done}.difference(self.served):
                self.served = sorted([*self.served, *new])
                self._save()
            awaited = [name for name in self.folder.names() if name not in self.served]
            if not awaited and not self.patience.stay:
                log.info(f"Every client has its model. A newcomer can use {self.folder.shared}")
                return []
            if awaited != announced:
                log.info(f"Serving the final model to {', '.join(awaited) or 'newcomers'}")
            announced = awaited
            time.sleep(IDLE_SECONDS)

    def _attempt(self, number: int, configure: Configure) -> list[Message] | None:
        """Return the sum as one reply, no reply if the round must be skipped, or None on failure."""
        names = {visit.node: visit.name for visit in self._admit()}
        if len(names) < (quorum := self._quorum):
            return None
        started, messages = time.monotonic(), configure()
        # An update is counted from the aggregate, and in round 1 from S⁰.
        sent = messages[0].content.array_records.get("aggregate") or pack(self.strategy.shared)
        secure = SecureSum(self.attendance, number, _vector(sent), quorum, value_limit(self.config))
        summed = secure.collect([message.metadata.dst_node_id for message in messages])
        if not (group := sorted(names[node] for node in summed)):
            return None
        self.size = len({*self.folder.names(), *group})
        entry, replies = {"round": number, "clients": 0, "members": self.size, "settled": None}, []
        # Two sums of one round, one with a client and one without, would give its update away.
        if self.unmasking[:1] != [number] or self.unmasking == [number, group]:
            self.unmasking = [number, group]
            self._save()
            if (total := secure.unmask()) is None:
                return None
            mean, settled = read_sum(total, unpack(sent))
            report = MetricRecord({"beats": 1, "settled": settled})  # the mean is weighted already
            content = RecordDict({"weights": pack(mean), "report": report})
            replies.append(Message(content, reply_to=messages[0]))
            counted = number > 1 and not self.config.privacy.epsilon
            entry |= {"clients": len(group), "settled": settled if counted else None}
        self.history.append(entry | {"seconds": round(time.monotonic() - started, 2)})
        return replies

    def _admit(self) -> set[Visit]:
        """Return the clients that are connected, having enrolled those that just came."""
        visits = self.attendance.connected()
        self.present = self.attendance.tell_once(
            "public",
            visits,
            lambda: [Message(self.enrolment, visit.node, "query.enrol") for visit in visits],
        )
        return self.present

    @property
    def _quorum(self) -> int:
        share = math.ceil(round(self.patience.quorum * len(self.folder.names()), 9))
        return max(share, self.config.privacy.min_clients)

    def _no_quorum(self) -> FedEcgError:
        present = {visit.name for visit in self._admit()}
        absent = ", ".join(name for name in self.folder.names() if name not in present)
        outdated = "".join(f"; {name} {OUTDATED}" for name in sorted(self.attendance.outdated))
        return FedEcgError(
            f"round {len(self.history) + 1} had no quorum of {self._quorum} working clients within"
            f" {self.patience.wait:g} s (not connected: {absent or 'none'}{outdated}); start,"
            " repair or add clients, then start the server again to resume"
        )

    def _save(self) -> None:
        strategy = self.strategy
        arrays = {"shared": flatten(strategy.shared), "previous": flatten(strategy.previous)}
        facts = {key: vars(self)[key] for key in _KEPT} | {"converged": strategy.converged}
        Checkpoint(arrays, facts).write(self.folder.checkpoint)
        self._report()

    def _resume(self) -> None:
        saved, strategy = Checkpoint.read(self.folder.checkpoint), self.strategy
        if saved.facts["origin"] != self.origin:
            raise FedEcgError(
                f"the config or public model in {self.folder.path} has changed since the rounds"
                " began; restore it, or set up a new federation"
            )
        vars(self).update({key: saved.facts[key] for key in _KEPT})
        strategy.round, strategy.converged = len(self.history), saved.facts["converged"]
        strategy.shared, strategy.previous = (
            unflatten(saved.arrays[key], strategy.shared) for key in ("shared", "previous")
        )
        log.info(f"Resuming after round {strategy.round}")

    def _report(self, error: str | None = None) -> None:
        write_status(
            self.folder,
            connected=sorted(visit.name for visit in self.attendance.visits),
            served=self.served,
            rounds=self.history,
            ending=self.strategy.ending() if self.strategy.over else None,
            error=error,
        )


_KEPT = ("origin", "history", "unmasking", "served")


def _vector(aggregate: ArrayRecord) -> np.ndarray:
    """An aggregate travels as one array, since Flower makes a request for each."""
    return flatten(unpack(aggregate)).astype(np.float32)


def _as_final(message: Message) -> Message:
    final = {name: _vector(each) for name, each in message.content.array_records.items()}
    return Message(RecordDict({"final": pack(final)}), message.metadata.dst_node_id, "evaluate")
