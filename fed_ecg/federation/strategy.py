"""What the server does in steps a to g, whatever carries its messages."""

import math
from collections.abc import Iterable
from functools import partial
from typing import Any

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result, Strategy

from fed_ecg.config import Config
from fed_ecg.errors import FedEcgError
from fed_ecg.federation.aggregation import check_weights, server_step, weighted_mean
from fed_ecg.federation.transport import Transport, pack, unpack
from fed_ecg.model.model import Model, Weights
from fed_ecg.progress import log
from fed_ecg.scoring.metrics import Score
from fed_ecg.training.examples import Examples
from fed_ecg.training.stages import train_in_round


class PersonalisedStrategy(Strategy):
    """Sends S⁰ once, then aggregates bases until every client's difference is below the threshold."""

    def __init__(self, config: Config, public: Model) -> None:
        self.config, self.rounds = config, config.rounds
        self.public = public  # step a: S⁰, from `public_model`
        self.shared = self.previous = public.part(self.rounds.part)  # the last two aggregates
        self.round = 0  # the last that was aggregated
        self.converged = False
        self.differences: dict[int, float] = {}  # the latest of each client that tells its own
        self.scores: dict[str, Score] = {}

    def start(self, transport: Transport) -> Result:  # type: ignore[override]
        """Run the method, or go on with it. Flower's own loop can't stop early."""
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
        final = pack(self.shared)
        ask = partial(self.configure_evaluate, self.round, final, ConfigRecord(), transport)
        self.aggregate_evaluate(self.round, transport.evaluate(ask))  # step g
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
        content = RecordDict({"round": ConfigRecord({"number": server_round})})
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
            mean = weighted_mean(uploads, [report["beats"] for report in reports.values()])
            self.converged = settled == self.transport.size
            if not self.converged:  # the aggregate that meets the threshold is the final one
                rate, momentum = self.rounds.server_rate, self.rounds.server_momentum
                step = server_step(self.shared, mean, self.previous, rate, momentum)
                self.previous, self.shared = self.shared, step
        self.round = server_round
        return pack(self.shared), MetricRecord({"settled": settled})

    @property
    def over(self) -> bool:
        return self.converged or self.round >= self.rounds.limit

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid | Transport
    ) -> list[Message]:
        """Step g: every client takes in the final aggregate, to classify its own beats."""
        content = RecordDict({"aggregate": arrays} if server_round else {})
        return [Message(content, node, "evaluate") for node in grid.get_node_ids()]

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> None:
        for reply in replies:
            name = self.transport.name(reply.metadata.src_node_id)
            self.scores[name] = Score(**unpack(reply.content.array_records["score"]))

    def shared_model(self, patients: int) -> Model:
        """Return the aggregate under the public head, for a newcomer with no labels."""
        model = self.public.with_weights(self.shared)
        return (
            model.also_trained_on(f"a federation of {patients} patients") if self.round else model
        )

    def summary(self) -> None:
        if not self.round:
            log.info(f"Sending the public model to {self.transport.size} clients")

    def ending(self) -> str:
        """Say what ended the rounds."""
        count, threshold = self.round, self.rounds.threshold
        if not count:
            return "No rounds: this config shares nothing"
        if epsilon := self.config.privacy.epsilon:
            return f"Stopped after the {count} rounds that ε = {epsilon:g} pays for"
        if self.converged:
            return f"Stopped by the threshold in round {count}: every difference is below {threshold:g}"
        return (
            f"Stopped by the cap of {count} rounds, before every difference was below {threshold:g}"
        )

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
        """The `pooled` baseline: what the rounds could reach if beats might leave the clients."""
        real, remixed = (
            Examples.joined([Examples(**unpack(each.array_records[kind])) for each in contents])
            for kind in ("real", "remixed")
        )
        model = self.public.with_weights(self.shared)
        model = train_in_round(model, real, remixed, self.rounds, number, self.config.seed)
        return model.part(self.rounds.part)

    def _sender(self, node: int) -> str:
        return f"client {self.transport.name(node)}"
