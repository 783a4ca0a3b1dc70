"""What the server does in steps a to g."""

import math
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, cast

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Message, MetricRecord, RecordDict
from flwr.serverapp import Grid
from flwr.serverapp.strategy import Result, Strategy

from fed_ecg.config import Config
from fed_ecg.errors import FedEcgError
from fed_ecg.federation.aggregation import check_weights, server_step, weighted_mean
from fed_ecg.federation.privacy import check_group
from fed_ecg.federation.public import public_model
from fed_ecg.federation.records import pack, unpack
from fed_ecg.model.model import Model, Weights
from fed_ecg.progress import log
from fed_ecg.scoring.metrics import Score
from fed_ecg.training.examples import Examples
from fed_ecg.training.stages import train_in_round


@dataclass(frozen=True)
class Member:
    """A node's patient: what messages call it, and what the node is told when it is enrolled."""

    name: str
    assignment: ConfigRecord


class PersonalisedStrategy(Strategy):
    """Sends S⁰ once, then aggregates bases until every client's difference is below the threshold.

    A deployment keeps `start` and `update`, and overrides how `enrol`, `run_round` and `conclude`
    reach the clients.
    """

    def __init__(self, config: Config, public: Model | Sequence[Path]) -> None:
        """Step a. `public` is S⁰, or the records to pretrain it on."""
        self.config, self.rounds = config, config.rounds
        self.public = public if isinstance(public, Model) else public_model(config, public)
        self.shared = self.previous = self.public.part(self.rounds.part)
        self.converged = False
        self.history: list[dict[str, Any]] = []
        self.members: Mapping[int, Member] = {}
        self.differences: dict[int, float] = {}  # the latest of each node
        self.scores: dict[str, Score] = {}
        self.bytes = {"to_clients": 0, "to_server": 0}

    def start(  # type: ignore[override]
        self, grid: Grid, members: Mapping[int, Member], timeout: float = 3600
    ) -> Result:
        """Run steps b to g. Flower's own loop can't stop early."""
        self.members, self.differences = members, dict.fromkeys(members, math.inf)
        self.enrol(grid, timeout)
        while not self.over:
            self.run_round(grid, len(self.history) + 1, timeout)
        log.info(self.ending())
        self.conclude(grid, timeout)
        return Result(arrays=pack(self.shared))

    @property
    def over(self) -> bool:
        return self.converged or len(self.history) >= self.rounds.limit

    def update(self, mean: Weights, settled: int, clients: int) -> None:
        """Steps e and f, given how many of all the clients have a difference below the threshold.

        The aggregate that meets the threshold is the final one.
        """
        self.converged = settled == clients
        if not self.converged:
            rate, momentum = self.rounds.server_rate, self.rounds.server_momentum
            step = server_step(self.shared, mean, self.previous, rate, momentum)
            self.previous, self.shared = self.shared, step

    def enrol(self, grid: Grid, timeout: float) -> None:
        """Step b."""
        check_group(self.config, self._sample_size)
        self.summary()
        assignments = {node: member.assignment for node, member in self.members.items()}
        self._exchange(grid, self.configure_enrolment(assignments), timeout)

    def run_round(self, grid: Grid, number: int, timeout: float) -> None:
        """Steps d to f."""
        messages = self.configure_train(number, pack(self.shared), ConfigRecord(), grid)
        self.aggregate_train(number, self._exchange(grid, messages, timeout))

    def conclude(self, grid: Grid, timeout: float) -> None:
        """Step g."""
        number = len(self.history)
        messages = self.configure_evaluate(number, pack(self.shared), ConfigRecord(), grid)
        self.aggregate_evaluate(number, self._exchange(grid, messages, timeout))

    def shared_model(self, patients: int) -> Model:
        """Return the aggregate under the public head, for a newcomer with no labels."""
        model = self.public.with_weights(self.shared)
        return (
            model.also_trained_on(f"a federation of {patients} patients") if self.history else model
        )

    def configure_enrolment(self, assignments: Mapping[int, ConfigRecord]) -> list[Message]:
        """Return the only messages that carry the public head."""
        settings = ConfigRecord(
            {"config": self.config.model_dump_json(), "trained_on": self.public.trained_on}
        )
        common = RecordDict({"public": pack(self.public.weights), "settings": settings})
        return [
            Message(RecordDict({**common, "assignment": assignment}), node, "query.enrol")
            for node, assignment in assignments.items()
        ]

    def configure_train(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        """Steps d and e: send the aggregate, once there is one, to this round's sample of nodes."""
        nodes = list(self.members)
        order = np.random.default_rng([self.config.seed, server_round]).permutation(len(nodes))
        sample = sorted(order[: self._sample_size])
        content = RecordDict({"round": ConfigRecord({"number": server_round})})
        if self.history:
            content["aggregate"] = arrays
        return [Message(content, nodes[index], "train") for index in sample]

    def aggregate_train(
        self, server_round: int, replies: Iterable[Message]
    ) -> tuple[ArrayRecord, MetricRecord]:
        """Check each upload, and take their mean."""
        contents = {reply.metadata.src_node_id: reply.content for reply in replies}
        reports = {node: content.metric_records["report"] for node, content in contents.items()}
        differences = {
            n: cast(float, r["difference"]) for n, r in reports.items() if "difference" in r
        }
        for node, difference in differences.items():
            if not 0 <= difference < math.inf:
                raise FedEcgError(f"{self._name(node)} sent the difference {difference}")
        self.differences |= differences
        if self.rounds.share == "beats":
            self.shared = self._train_on_pool(server_round, list(contents.values()))
        else:
            uploads = [self._upload(node, content) for node, content in contents.items()]
            mean = weighted_mean(uploads, [cast(int, r["beats"]) for r in reports.values()])
            settled = sum(each < self.rounds.threshold for each in self.differences.values())
            self.update(mean, settled, len(self.members))

        named = {self.members[node].name: value for node, value in differences.items()}
        self.history.append({"round": server_round, "clients": len(contents), "differences": named})
        largest = f", largest difference {max(named.values()):.4f}" if named else ""
        log.info(
            f"Round {server_round} of at most {self.rounds.limit}: {len(contents)} clients{largest}"
        )
        return pack(self.shared), MetricRecord({"clients": len(contents)})

    def configure_evaluate(
        self, server_round: int, arrays: ArrayRecord, config: ConfigRecord, grid: Grid
    ) -> list[Message]:
        """Step g: every node takes in the final aggregate and classifies its own beats."""
        content = RecordDict({"aggregate": arrays} if self.history else {})
        return [Message(content, node, "evaluate") for node in self.members]

    def aggregate_evaluate(self, server_round: int, replies: Iterable[Message]) -> None:
        for reply in replies:
            name = self.members[reply.metadata.src_node_id].name
            self.scores[name] = Score(**unpack(reply.content.array_records["score"]))

    def summary(self) -> None:
        log.info(f"Sending the public model to {len(self.members)} clients")

    def ending(self) -> str:
        """Say what ended the rounds."""
        count, threshold = len(self.history), self.rounds.threshold
        if not count:
            return "No rounds: this config shares nothing"
        if epsilon := self.config.privacy.epsilon:
            return f"Stopped after the {count} rounds that ε = {epsilon:g} pays for"
        if self.converged:
            return f"Stopped by the threshold in round {count}: every difference is below {threshold:g}"
        return (
            f"Stopped by the cap of {count} rounds, before every difference was below {threshold:g}"
        )

    @property
    def _sample_size(self) -> int:
        return max(1, round(self.rounds.fraction * len(self.members)))

    def _exchange(self, grid: Grid, messages: list[Message], timeout: float) -> list[Message]:
        """Return a good reply to every message, in the messages' order, or fail."""
        self.bytes["to_clients"] += sum(map(_size, messages))
        nodes = [message.metadata.dst_node_id for message in messages]
        replies = {
            r.metadata.src_node_id: r for r in grid.send_and_receive(messages, timeout=timeout)
        }
        for node in nodes:
            if node not in replies:
                raise FedEcgError(f"{self._name(node)} crashed or did not answer in time")
            if replies[node].has_error():
                raise FedEcgError(f"{self._name(node)} failed: {replies[node].error.reason}")
        self.bytes["to_server"] += sum(map(_size, replies.values()))
        return [replies[node] for node in nodes]

    def _upload(self, node: int, content: RecordDict) -> Weights:
        weights = unpack(content.array_records.get("weights", ArrayRecord()))
        check_weights(weights, self.shared, self._name(node))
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

    def _name(self, node: int) -> str:
        return f"the client of record {self.members[node].name}"


def _size(message: Message) -> int:
    return sum(record.count_bytes() for record in message.content.values())
