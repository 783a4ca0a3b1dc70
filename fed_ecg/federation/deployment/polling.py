"""Waiting for messages without Flower's fixed pauses, or its wait for an upload that broke off."""

from collections.abc import Collection, Iterator
from contextlib import suppress
from typing import Any

from flwr.app import Message

from fed_ecg.federation import flower

SHORTEST_PAUSE, LONGEST_PAUSE = 0.04, 1.0


def pauses() -> Iterator[float]:
    """Yield seconds between polls: short while an answer is likely, longer when nothing happens."""
    pause = SHORTEST_PAUSE
    while True:
        yield pause
        pause = min(1.25 * pause, LONGEST_PAUSE)


def fetch(
    api: Any, node: flower.Node, run: int, tree: flower.ObjectTree, seconds: float
) -> Message:
    """Download an announced message from the Fleet or Runtime API. It may still be uploading."""
    message = flower.pull_and_inflate_object_from_tree(
        tree,
        flower.make_pull_object_fn_protobuf(api.PullObject, node, run),
        flower.make_confirm_message_received_fn_protobuf(api.ConfirmMessageReceived, node, run),
        return_type=Message,
        max_time=seconds,
        max_tries_per_object=None,
        initial_backoff=SHORTEST_PAUSE,
        backoff_cap=LONGEST_PAUSE,
    )
    flower.set_message_id(message, tree.object_id)  # as Flower's own runtimes do
    return message


class Inbox:
    """An HttpGrid's `pull_messages`, which never waits.

    A client announces its reply and then uploads it. Flower's own method waits for the upload, and
    so can't notice that the client was killed in between.
    """

    def __init__(self, grid: Any) -> None:
        self.api, self.node, self.run = flower.runtime_api(grid), grid.node, grid.run.run_id
        self.announced: dict[str, flower.ObjectTree] = {}  # by request; each is told of once

    def pull_messages(self, requests: Collection[str]) -> list[Message]:
        """Return the replies that have arrived whole, and forget those no longer asked for."""
        self.announced = {key: tree for key, tree in self.announced.items() if key in requests}
        unanswered = flower.StringList(vals=[key for key in requests if key not in self.announced])
        news = self.api.PullMessages(flower.PullAppMessagesRequest(reply_to_message_ids=unanswered))
        for header, tree in zip(news.messages_list, news.message_object_trees, strict=True):
            self.announced[header.metadata.reply_to_message_id] = tree
        replies = []
        for key, tree in list(self.announced.items()):
            with suppress(flower.ObjectPullError):
                replies.append(fetch(self.api, self.node, self.run, tree, seconds=0))
                del self.announced[key]
        return replies
