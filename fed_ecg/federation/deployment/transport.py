"""A deployment's transport: clients come and go, and each round shows the strategy one sum."""

import math
import time
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict

from fed_ecg.errors import FedEcgError
from fed_ecg.federation.aggregation import flatten
from fed_ecg.federation.deployment.attendance import OUTDATED, Attendance, Visit
from fed_ecg.federation.deployment.contributions import MISTAKES_LIMIT, read_sum, value_limit
from fed_ecg.federation.deployment.journal import Journal
from fed_ecg.federation.deployment.secure_sum import CHECK, SecureSum
from fed_ecg.federation.deployment.status import describe_round, last_round
from fed_ecg.federation.deployment.versions import ROLLED_BACK, Versions
from fed_ecg.federation.strategy import PersonalisedStrategy
from fed_ecg.federation.transport import Configure, pack, unpack
from fed_ecg.progress import log

IDLE_SECONDS = 0.5


@dataclass(frozen=True)
class Patience:
    """How the server treats missing clients."""

    quorum: float = 0.6  # the share of the clients that a round needs
    timeout: float = 120  # seconds for one reply, and for absent clients at the start
    wait: float = 900  # seconds for a quorum
    stay: bool = False  # whether to go on, with new cycles, when every client has its model

    def __post_init__(self) -> None:
        # Two halves could each give away one of a client's secrets.
        if not 0.5 < self.quorum <= 1:
            raise FedEcgError("--quorum is a share of the clients, above 0.5 and at most 1")
        if not (self.timeout > 0 and self.wait > 0):
            raise FedEcgError("--timeout and --wait are seconds, above 0")


class Dropped(Exception):
    """A cycle ends here with no candidate, for the reason given."""


class NoQuorum(FedEcgError):
    def __init__(self, cause: str) -> None:
        remedy = "start, repair or add clients, then start the server again to resume"
        super().__init__(f"{cause}; {remedy}")
        self.cause = cause


class SecureTransport:
    """Carries a strategy's messages. `save` puts the strategy and the journal on disk."""

    def __init__(
        self,
        strategy: PersonalisedStrategy,
        journal: Journal,
        attendance: Attendance,
        patience: Patience,
        save: Callable[[], None],
    ) -> None:
        self.strategy, self.journal, self.attendance = strategy, journal, attendance
        self.patience, self.save = patience, save
        self.folder, self.config = attendance.folder, strategy.config
        self.versions, self.enrolment = Versions(self.folder), strategy.enrolment()
        self.size = len(self.folder.names())
        self.present: set[Visit] = set()
        self.news: set[Visit] = set()  # that have labels which no cycle has begun with
        self.has_evidence = True  # in the first round of the cycle

    def get_node_ids(self) -> list[int]:
        return sorted(visit.node for visit in self.present)

    def name(self, node: int) -> str:
        return "group"  # no reply is one client's own

    def admit(self) -> set[Visit]:
        """Return the clients that are connected, having enrolled those that just came."""
        visits = self.attendance.connected()
        answers = self.attendance.tell_once(
            "public",
            visits,
            lambda: [Message(self.enrolment, visit.node, "query.enrol") for visit in visits],
        )
        self.present = visits & self.attendance.told["public"]
        self.news |= {visit for visit, answer in answers.items() if answer["labels"]["are_new"]}
        self.news &= self.present
        return self.present

    @property
    def has_quorum(self) -> bool:
        return len(self.present) >= self._quorum

    @property
    def has_news(self) -> bool:
        return bool(self.news)

    def enrol(self, content: RecordDict) -> None:
        """Wait for every client, or for a quorum and then `timeout` with no newcomer."""
        self.enrolment = content
        most, started = 0, time.monotonic()
        arrival = started
        while (count := len(self._admit_to_cycle())) < len(self.folder.names()):
            now = time.monotonic()
            if count > most:
                most, arrival = count, now
            if self.has_quorum and now > arrival + self.patience.timeout:
                return
            if not self.has_quorum and now > started + self.patience.wait:
                raise self._no_quorum()
            time.sleep(IDLE_SECONDS)

    def train(self, number: int, configure: Configure) -> list[Message]:
        """Return a round's sum as one reply, or no reply if the round must be skipped."""
        if (replies := self._with_patience(lambda: self._try_round(number, configure))) is None:
            raise self._no_quorum()
        return replies

    def close_round(self, number: int) -> None:
        self.save()
        limit = last_round(self.config, self.strategy.earlier_rounds)
        log.info(describe_round(self.journal.history[-1], limit))
        if not self.has_evidence:
            self.has_evidence = True
            advice = "; config sites learns from findings, rhythms and alarms too"
            raise Dropped(
                f"Kept the last shared model: no member has a label that config {self.config.name}"
                f" can learn from{'' if self.config.rhythms else advice}"
            )

    def give_up_round(self) -> None:
        """Pass over a round that was begun: clients would answer it again with the same vectors."""
        if (number := self.journal.asked) > self.strategy.round and not self.strategy.over:
            self._note_round(number, [], None, 0)
            self.strategy.round = number
            self.save()

    def check(self, configure: Configure) -> list[Message]:
        """Return the sum of the clients' mistakes as one reply."""
        if (replies := self._with_patience(lambda: self._try_check(configure))) is None:
            needed = ", ".join(self.journal.checkers) or f"{self._quorum} working clients"
            raise Dropped(
                "Kept the last shared model: the candidate could not be checked on the members'"
                f" held-out labels within {self.patience.wait:g} s, which needed {needed}"
            )
        return replies

    def evaluate(self, configure: Configure) -> list[Message]:
        """Serve the clients that are present and lack the version. None tells its score."""
        journal, attendance = self.journal, self.attendance

        def write() -> list[Message]:
            return [_as_final(each, self.versions.name(journal.version)) for each in configure()]

        if answers := attendance.tell_once("final", self.present, write):
            attendance.gone |= {v for v, answer in answers.items() if not answer["client"]["stays"]}
            journal.served = sorted({*journal.served, *(visit.name for visit in answers)})
            self.save()
        return []

    def _with_patience(self, attempt: Callable[[], list[Message] | None]) -> list[Message] | None:
        """Try a sum for as long as a quorum may still come."""
        deadline = time.monotonic() + self.patience.wait
        while True:
            self._admit_to_cycle()
            if self.has_quorum and (replies := attempt()) is not None:
                return replies
            if time.monotonic() > deadline:
                return None
            time.sleep(4 * IDLE_SECONDS)

    def _try_round(self, number: int, configure: Configure) -> list[Message] | None:
        journal, age = self.journal, self.strategy.age
        started, messages = time.monotonic(), configure()
        if journal.asked != number:
            journal.asked = number
            self.save()
        # An update is counted from the aggregate, and in round 1 from S⁰.
        sent = messages[0].content.array_records.get("aggregate") or pack(self.strategy.shared)
        request = {"round": number, "age": age}
        secure = SecureSum(
            self.attendance, request, _vector(sent), self._quorum, value_limit(self.config)
        )
        if not (group := self._collect(secure, self.present)):
            return None
        self.size, replies, settled = len({*self.folder.names(), *group}), [], None
        # Two sums of one round, one with a client and one without, would give its update away.
        if journal.unmasking[:1] == [number] and journal.unmasking != [number, group]:
            group = []
        else:
            journal.unmasking = [number, group]
            self.save()
            if (total := secure.unmask()) is None:
                return None
            mean, evidence, count = read_sum(total, unpack(sent), self.config)
            report = MetricRecord({"evidence": evidence, "settled": count})
            content = RecordDict({"weights": pack(mean), "report": report})
            replies.append(Message(content, reply_to=messages[0]))
            settled = count if age and not self.config.privacy.epsilon else None
            self.has_evidence = age > 0 or any(evidence)
        if not age:  # whatever comes of this cycle, the same news starts no other
            self.news.clear()
        self._note_round(number, group, settled, time.monotonic() - started)
        return replies

    def _try_check(self, configure: Configure) -> list[Message] | None:
        journal, message = self.journal, configure()[0]
        # As with a round, only the group of an earlier try may be summed again.
        asked = {x for x in self.present if x.name in journal.checkers or not journal.checkers}
        if len(asked) < max(self._quorum, len(journal.checkers)):
            return None
        both = np.stack([_vector(message.content.array_records[x]) for x in ("last", "candidate")])
        secure = SecureSum(self.attendance, CHECK, both, self._quorum, MISTAKES_LIMIT)
        group = self._collect(secure, asked)
        if not group or journal.checkers not in ([], group):
            return None
        journal.checkers = group
        self.save()
        if (total := secure.unmask()) is None:
            return None
        content = RecordDict({"check": pack({"mistakes": np.maximum(total, 0)})})
        return [Message(content, reply_to=message)]

    def _collect(self, secure: SecureSum, visits: set[Visit]) -> list[str]:
        """Return the names of those whose masked vectors have come."""
        names = {visit.node: visit.name for visit in visits}
        return sorted(names[node] for node in secure.collect(sorted(names)))

    def _note_round(
        self, number: int, group: list[str], settled: int | None, seconds: float
    ) -> None:
        entry = {"round": number, "clients": len(group), "members": self.size, "settled": settled}
        self.journal.history.append(entry | {"seconds": round(seconds, 2)})
        self.journal.members = sorted({*self.journal.members, *group})

    def _admit_to_cycle(self) -> set[Visit]:
        if self.versions.current != self.journal.version:
            raise Dropped(ROLLED_BACK)
        return self.admit()

    @property
    def _quorum(self) -> int:
        share = math.ceil(round(self.patience.quorum * len(self.folder.names()), 9))
        return max(share, self.config.privacy.min_clients)

    def _no_quorum(self) -> NoQuorum:
        present = {visit.name for visit in self.admit()}
        absent = ", ".join(name for name in self.folder.names() if name not in present)
        outdated = "".join(f"; {name} {OUTDATED}" for name in sorted(self.attendance.outdated))
        step = "the check" if self.strategy.over else f"round {self.strategy.round + 1}"
        return NoQuorum(
            f"{step} had no quorum of {self._quorum} working clients within"
            f" {self.patience.wait:g} s (not connected: {absent or 'none'}{outdated})"
        )


def _vector(aggregate: ArrayRecord) -> np.ndarray:
    """An aggregate travels as one array, since Flower makes a request for each."""
    return flatten(unpack(aggregate)).astype(np.float32)


def _as_final(message: Message, version: str) -> Message:
    final = {name: _vector(each) for name, each in message.content.array_records.items()}
    content = RecordDict({"final": pack(final), "version": ConfigRecord({"name": version})})
    return Message(content, message.metadata.dst_node_id, "evaluate")
