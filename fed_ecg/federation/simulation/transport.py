"""A simulation's transport: the clients are fixed, each must answer, and replies are in the clear."""

import json
from collections.abc import Iterable, Mapping
from typing import Any

from flwr.app import ConfigRecord, Message, RecordDict
from flwr.serverapp import Grid

from fed_ecg.errors import FedEcgError
from fed_ecg.federation.simulation.holdings import HOLDING, Holding
from fed_ecg.federation.simulation.plan import Plan
from fed_ecg.federation.transport import Configure
from fed_ecg.progress import log

TIMEOUT_SECONDS = 3600


class SimulatedTransport:
    def __init__(self, grid: Grid, plan: Plan, holdings: Mapping[int, Holding]) -> None:
        """`holdings` gives each of Flower's nodes its recordings."""
        self.grid, self.plan, self.holdings, self.size = grid, plan, holdings, len(holdings)
        self.history: list[dict[str, Any]] = []
        self.bytes = {"to_clients": 0, "to_server": 0}
        self.sites: dict[str, Any] = {}  # the last word of each client that is no scored patient

    def get_node_ids(self) -> list[int]:
        return list(self.holdings)

    def name(self, node: int) -> str:
        return self.holdings[node].name

    def assigning(self, content: RecordDict, node: int, kind: str) -> Message:
        """Return a message that also tells a client which files to read, and where to write."""
        holding = HOLDING.dump_json(self.holdings[node])
        assignment = ConfigRecord({"holding": holding, "out": str(self.plan.out)})
        return Message(RecordDict({**content, "assignment": assignment}), node, kind)

    def enrol(self, content: RecordDict) -> None:
        self._exchange([self.assigning(content, node, "query.enrol") for node in self.holdings])

    def train(self, number: int, configure: Configure) -> list[Message]:
        replies = self._exchange(configure())
        reports = {self.name(r.metadata.src_node_id): r.content["report"] for r in replies}
        differences = {name: r["difference"] for name, r in reports.items() if "difference" in r}
        self.history.append({"round": number, "clients": len(replies), "differences": differences})
        return replies

    def close_round(self, number: int) -> None:
        clients, differences = self.history[-1]["clients"], self.history[-1]["differences"]
        largest = f", largest difference {max(differences.values()):.4f}" if differences else ""
        limit = self.plan.config.rounds.limit
        log.info(f"Round {number} of at most {limit}: {clients} clients{largest}")

    def check(self, configure: Configure) -> list[Message]:
        return self._exchange(configure())

    def evaluate(self, configure: Configure) -> list[Message]:
        replies = self._exchange(configure())
        for reply in replies:
            if site := reply.content.config_records.get("site"):
                self.sites[self.name(reply.metadata.src_node_id)] = json.loads(str(site["json"]))
        return replies

    def _exchange(self, messages: list[Message]) -> list[Message]:
        """Return a good reply to every message, in the messages' order, or fail."""
        self.bytes["to_clients"] += _size(messages)
        nodes = [message.metadata.dst_node_id for message in messages]
        arrived = self.grid.send_and_receive(messages, timeout=TIMEOUT_SECONDS)
        replies = {reply.metadata.src_node_id: reply for reply in arrived}
        for node in nodes:
            if node not in replies:
                raise FedEcgError(f"client {self.name(node)} crashed or did not answer in time")
            if replies[node].has_error():
                raise FedEcgError(f"client {self.name(node)} failed: {replies[node].error.reason}")
        self.bytes["to_server"] += _size(replies.values())
        return [replies[node] for node in nodes]


def _size(messages: Iterable[Message]) -> int:
    return sum(record.count_bytes() for each in messages for record in each.content.values())
