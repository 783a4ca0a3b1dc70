"""What carries the strategy's messages: all that differs between a simulation and a deployment."""

from collections.abc import Callable, Mapping
from typing import Protocol

import numpy as np
from flwr.app import Array, ArrayRecord, Context, Message, RecordDict

Configure = Callable[[], list[Message]]  # writes a message to each client that is there by then
Handler = Callable[[Message, Context], Message]  # what a ClientApp's mod passes a message on to


class Transport(Protocol):
    size: int  # how many clients the federation has, present or not

    def get_node_ids(self) -> list[int]:
        """Return Flower's address of each client that a message can reach now."""

    def name(self, node: int) -> str:
        """Name the sender of a reply."""

    def enrol(self, content: RecordDict) -> None:
        """See to it that each client gets this before any other message."""

    def train(self, number: int, configure: Configure) -> list[Message]:
        """Return a round's replies: one from each client, or one that holds their sum."""

    def close_round(self, number: int) -> None:
        """Put a round on record, once the strategy has aggregated it."""

    def check(self, configure: Configure) -> list[Message]:
        """Return the clients' mistakes on their held-out labels, singly or as one sum."""

    def evaluate(self, configure: Configure) -> list[Message]:
        """Deliver the final aggregate, and return the replies that hold a score."""


def pack(arrays: Mapping[str, np.ndarray]) -> ArrayRecord:
    return ArrayRecord({name: Array(array) for name, array in arrays.items()})


def unpack(record: ArrayRecord | None) -> dict[str, np.ndarray]:
    return {name: array.numpy() for name, array in (record or {}).items()}
