"""What the server does in steps a to g, whatever carries its messages."""

import math
from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any, cast

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result, Strategy

from fed_ecg.config import CLASSIFIER, Config
from fed_ecg.errors import FedEcgError
from fed_ecg.federation.aggregation import between, check_weights, server_step, weighted_mean
from fed_ecg.federation.guard import Comparison, Reference, Verdict, judge
from fed_ecg.federation.privacy import paid_rounds
from fed_ecg.federation.transport import Transport, pack, unpack
from fed_ecg.model.model import Model, Weights
from fed_ecg.progress import log
from fed_ecg.scoring.metrics import Score
from fed_ecg.training.cohort import Cohort
from fed_ecg.training.lessons import Lessons
from fed_ecg.training.stages import rehearse, train_in_round


class PersonalisedStrategy(Strategy):
    """Sends S⁰ once, then aggregates bases until every client's difference is below the threshold.

    Those rounds are a cycle. Its last aggregate is a candidate, which is shared if it is no worse.
    """

    def __init__(self, config: Config, public: Model, reference: Reference | None = None) -> None:
        """Without a `reference`, every candidate is accepted."""
        self.config, self.rounds, self.reference = config, config.rounds, reference
        self.public = public  # step a: S⁰, from `public_model`
        self.accepted = public.shared(config)  # the weights of the shared model
        self.round = 0  # the last that was aggregated, in any cycle
        self.scores: dict[str, Score] = {}
        self.begin_cycle()

    def begin_cycle(self) -> None:
        """Let new rounds start from the accepted weights."""
        self.shared = self.previous = self.accepted  # the last two aggregates
        self.earlier_rounds = self.round
        self.converged = False
        self.differences: dict[int, float] = {}  # the latest of each client that tells its own
        self.verdict: Verdict | None = None

    def start(self, transport: Transport) -> Result:  # type: ignore[override]
        """Run a cycle and deliver its result. Flower's own loop can't stop early."""
        self.run_cycle(transport)
        return self.deliver(transport)

    def run_cycle(self, transport: Transport) -> None:
        """Steps a to f, from the start of a cycle or from where it was left."""
        self.transport = transport
        self.summary()
        transport.enrol(self.enrolment())  # steps a and b
        while not self.over:  # step f
            number = self.round + 1
            ask = partial(
                self.configure_train, number, pack(self.shared), ConfigRecord(), transport
            )
            self.aggregate_train(number, transport.train(number, ask))  # steps c to e
            transport.close_round(number)
        log.info(self.ending())
        if self.age and not self.verdict:
            self.judge()

    def deliver(self, transport: Transport) -> Result:
        """Step g: hand out the accepted weights."""
        final = pack(self.accepted)
        ask = partial(self.configure_evaluate, self.round, final, ConfigRecord(), transport)
        self.aggregate_evaluate(self.round, transport.evaluate(ask))
        return Result(arrays=final)

    def enrolment(self) -> RecordDict:
        """Step b: return the only content that holds the public head."""
        settings = {"config": self.config.model_dump_json(), "trained_on": self.public.trained_on}
        return RecordDict(
            {"public": pack(self.public.weights), "settings": ConfigRecord({**settings})}
        )

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid | Transport
    ) -> list[Message]:
        """Steps d and e: send the aggregate, once there is one, to this round's sample of clients."""
        nodes = list(grid.get_node_ids())
        order = np.random.default_rng([self.config.seed, server_round]).permutation(len(nodes))
        sample = sorted(order[: self.rounds.sample_size(len(nodes))])
        content = RecordDict({"round": ConfigRecord({"number": server_round, "age": self.age})})
        if server_round > 1:
            content["aggregate"] = arrays
        return [Message(content, nodes[index], "train") for index in sample]

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord, MetricRecord]:
        """Steps e and f: move to the mean of the uploads, unless every client has settled.

        A reply may stand for many clients, as a secure sum does. With none, nothing moves.
        """
        contents = {reply.metadata.src_node_id: reply.content for reply in replies}
        reports: dict[int, Any] = {node: content["report"] for node, content in contents.items()}
        settled = self._count_settled(reports)
        if self.rounds.share == "beats":
            self.shared = self._train_on_pool(server_round, list(contents.values()))
        elif contents:
            uploads = [self._upload(node, content) for node, content in contents.items()]
            evidence = np.array([report["evidence"] for report in reports.values()])
            self.converged = settled == self.transport.size
            if not self.converged:  # the aggregate that meets the threshold is the final one
                self.previous, self.shared = (
                    self.shared,
                    self._step(server_round, uploads, evidence),
                )
        self.round = server_round
        return pack(self.shared), MetricRecord({"settled": settled})

    @property
    def age(self) -> int:
        """The rounds of this cycle so far."""
        return self.round - self.earlier_rounds

    @property
    def over(self) -> bool:
        return self.converged or self.age >= self.rounds.limit or self.has_spent_epsilon

    @property
    def has_spent_epsilon(self) -> bool:
        return self.round >= paid_rounds(self.config)

    def judge(self) -> None:
        """Accept the last aggregate, or a part of the way to it, or keep the last shared model."""
        if self.reference:
            last = self.public.with_weights(self.accepted)
            self.accepted, self.verdict = judge(
                last, self.shared, self.reference, self._ask_members, self.config
            )
            log.info(self.verdict.reason)
        else:
            self.accepted, self.verdict = self.shared, Verdict(1, "Accepted unchecked", {}, None)

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid | Transport
    ) -> list[Message]:
        """Step g: every client takes in the accepted aggregate, to classify its own beats."""
        content = RecordDict({"aggregate": arrays} if self.has_learnt else {})
        return [Message(content, node, "evaluate") for node in grid.get_node_ids()]

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> None:
        for reply in replies:
            if score := unpack(reply.content.array_records.get("score")):
                self.scores[self.transport.name(reply.metadata.src_node_id)] = Score(**score)

    @property
    def has_learnt(self) -> bool:
        """Whether the shared model is another than S⁰."""
        return any((x != self.public.weights[name]).any() for name, x in self.accepted.items())

    def shared_model(self, members: str) -> Model:
        """Return the accepted aggregate under the public head, for a newcomer with no labels."""
        model = self.public.with_weights(self.accepted)
        return model.also_trained_on(f"a federation of {members}") if self.has_learnt else model

    def summary(self) -> None:
        if not self.round:
            log.info(f"Sending the public model to {self.transport.size} clients")

    def ending(self) -> str:
        """Say what ended the rounds."""
        count, threshold = self.age, self.rounds.threshold
        if not count:
            return "No rounds: this config shares nothing"
        if epsilon := self.config.privacy.epsilon:
            if self.has_spent_epsilon:
                return f"Stopped after the {self.round} rounds that ε = {epsilon:g} pays for"
            return f"Stopped by the cap of {count} rounds"
        if self.converged:
            return f"Stopped by the threshold in round {count}: every difference is below {threshold:g}"
        return (
            f"Stopped by the cap of {count} rounds, before every difference was below {threshold:g}"
        )

    def _step(self, number: int, uploads: list[Weights], evidence: np.ndarray) -> Weights:
        """Return the next aggregate. `evidence` has a row for each upload, a column for each network."""
        config, reference, networks = self.config, self.reference, self.config.shared_parts
        rate, momentum = self.rounds.server_rate, self.rounds.server_momentum
        of_members = evidence.sum(axis=0)
        if reference and reference.replay:  # the server takes part, with the public recordings
            model = self.public.with_weights(self.shared)
            uploads = [
                *uploads,
                rehearse(model, reference.replay, config, number, self.age).weights,
            ]
            evidence = np.vstack(
                [evidence, [reference.evidence * (x != CLASSIFIER) for x in networks]]
            )
        aggregate = dict(self.shared)
        for parts, counts, total in zip(networks.values(), evidence.T, of_members, strict=True):
            if total > 0:
                start = self.public.part(*parts)
                mean = weighted_mean([{name: x[name] for name in start} for x in uploads], counts)
                step = server_step(self.shared, mean, self.previous, rate, momentum)
                # The less the members know, the nearer the aggregate stays to S⁰.
                anchor = config.guard.anchor * config.guards
                aggregate |= between(start, step, total**2 / (total**2 + anchor**2))
        return aggregate

    def _ask_members(self, candidate: Weights) -> Comparison | None:
        """Sum the mistakes on the members' held-out labels. No privacy noise would cover them."""
        if self.config.privacy.epsilon:
            return None
        content = RecordDict({"last": pack(self.accepted), "candidate": pack(candidate)})
        replies = self.transport.check(
            lambda: [Message(content, x, "evaluate.check") for x in self.transport.get_node_ids()]
        )
        each = [unpack(reply.content.array_records["check"])["mistakes"] for reply in replies]
        return Comparison(*np.sum(each, axis=0))

    def _count_settled(self, reports: dict[int, Any]) -> int:
        """Count the clients below the threshold. One tells its difference, and a sum its count."""
        for node, report in reports.items():
            if (difference := report.get("difference")) is None:
                continue
            if not 0 <= difference < math.inf:
                raise FedEcgError(f"{self._sender(node)} sent the difference {difference}")
            self.differences[node] = difference
        singly = sum(each < self.rounds.threshold for each in self.differences.values())
        return singly + sum(report.get("settled", 0) for report in reports.values())

    def _upload(self, node: int, content: RecordDict) -> Weights:
        weights = unpack(content.array_records.get("weights"))
        check_weights(weights, self.shared, self._sender(node))
        return weights

    def _train_on_pool(self, number: int, contents: list[RecordDict]) -> Weights:
        """The `pooled` baselines: what the rounds could reach if recordings might leave the clients."""
        paths = (path for each in contents for path in cast(list[str], each["lessons"]["paths"]))
        public = self.reference.replay if self.reference else {}
        pool = Cohort([Lessons(Path(path), "") for path in paths], replay=public)
        model = self.public.with_weights(self.shared)
        return train_in_round(model, pool, self.config, number, self.age).shared(self.config)

    def _sender(self, node: int) -> str:
        return f"client {self.transport.name(node)}"
