"""Waiting for messages without Flower's fixed pauses of 1 and 3 seconds."""

from collections.abc import Iterator
from typing import Any

from flwr.app import Message
from flwr.proto.message_pb2 import ObjectTree
from flwr.proto.node_pb2 import Node
from flwr.supercore.inflatable.inflatable_protobuf_utils import (
    make_confirm_message_received_fn_protobuf,
    make_pull_object_fn_protobuf,
)
from flwr.supercore.inflatable.inflatable_utils import pull_and_inflate_object_from_tree

SHORTEST_PAUSE, LONGEST_PAUSE = 0.04, 1.0


def pauses() -> Iterator[float]:
    """Yield seconds between polls: short while an answer is likely, longer when nothing happens."""
    pause = SHORTEST_PAUSE
    while True:
        yield pause
        pause = min(1.25 * pause, LONGEST_PAUSE)


def fetch(api: Any, node: Node, run: int, tree: ObjectTree, seconds: float) -> Message:
    """Download an announced message from the Fleet or Runtime API. It may still be uploading."""
    message = pull_and_inflate_object_from_tree(
        tree,
        make_pull_object_fn_protobuf(api.PullObject, node, run),
        make_confirm_message_received_fn_protobuf(api.ConfirmMessageReceived, node, run),
        return_type=Message,
        max_time=seconds,
        max_tries_per_object=None,
        initial_backoff=SHORTEST_PAUSE,
        backoff_cap=LONGEST_PAUSE,
    )
    vars(message.metadata)["_message_id"] = tree.object_id  # as Flower's own runtimes do
    return message
