"""The clients as the server sees them: who is connected, and who answers in time."""

import json
import time
from collections import defaultdict
from collections.abc import Callable, Iterable
from typing import NamedTuple

from flwr.app import ArrayRecord, ConfigRecord, Message, RecordDict
from flwr.serverapp import Grid

from fed_ecg.federation import flower
from fed_ecg.federation.deployment.folders import ServerFolder
from fed_ecg.federation.deployment.masks import TERMS, has_our_terms, with_terms
from fed_ecg.federation.deployment.polling import LONGEST_PAUSE, Inbox, pauses
from fed_ecg.progress import log

OUTDATED = f"runs a fed-ecg that does not make its masks with {TERMS}; upgrade it"


class Visit(NamedTuple):
    """One unbroken connection of a client. A client that restarts begins another."""

    node: int
    name: str
    since: str


class Attendance:
    """A Grid's `send_and_receive`, which gives up on a client as soon as it has gone."""

    def __init__(
        self, grid: Grid, folder: ServerFolder, timeout: float, on_change: Callable[[], None]
    ):
        self.grid, self.folder, self.timeout, self.on_change = grid, folder, timeout, on_change
        self.inbox = Inbox(grid) if isinstance(grid, flower.HttpGrid) else grid
        self.visits: set[Visit] = set()
        self.gone: set[Visit] = set()  # by their own word; the SuperLink takes a while to notice
        self.outdated: set[str] = set()
        self.told: dict[str, set[Visit]] = defaultdict(set)
        self.retry_at: dict[str, dict[Visit, float]] = defaultdict(dict)

    def connected(self) -> set[Visit]:
        before, roster = self.visits, self.folder.roster()
        online = {
            Visit(node.node_id, roster[node.public_key], node.last_activated_at)
            for node in self.grid.get_nodes()
            if node.public_key in roster
        }
        self.visits, self.gone = online - self.gone, online & self.gone
        for change, visits in (("left", before - self.visits), ("connected", self.visits - before)):
            for visit in visits:
                log.info(f"{visit.name} {change}")
        if self.visits != before:
            self.on_change()
        return self.visits

    def tell_once(
        self, topic: str, visits: set[Visit], write: Callable[[], list[Message]]
    ) -> dict[Visit, RecordDict]:
        """Send their messages to those of the visits that lack one. Return the new answers."""
        told, retry_at, now = self.told[topic], self.retry_at[topic], time.monotonic()
        if not (due := {v.node: v for v in visits - told if now >= retry_at.get(v, 0)}):
            return {}
        replies = self.send_and_receive(m for m in write() if m.metadata.dst_node_id in due)
        answers = {due[reply.metadata.src_node_id]: reply.content for reply in replies}
        told.update(answers)
        retry_at.update(dict.fromkeys(due.values(), time.monotonic() + self.timeout))
        return answers

    def forget(self, topic: str) -> None:
        """Let every client be told again."""
        self.told[topic].clear()
        self.retry_at[topic].clear()

    def send_and_receive(self, messages: Iterable[Message], timeout: None = None) -> list[Message]:
        """Return the replies that are no errors, have our terms and come within the timeout."""
        visits = {visit.node: visit for visit in self.visits}
        messages = [with_terms(each) for each in messages if each.metadata.dst_node_id in visits]
        if not messages:
            return []
        asked = [visits[each.metadata.dst_node_id] for each in messages]
        sent = zip(self.grid.push_messages(messages), asked, strict=True)
        awaited, replies = {key: visit for key, visit in sent if key}, []
        started = checked = time.monotonic()
        waits = pauses()
        while awaited:
            time.sleep(next(waits))
            now = time.monotonic()
            present = set(asked)
            if now > checked + LONGEST_PAUSE:
                checked, present = now, self.connected()
            for reply in self.inbox.pull_messages(list(awaited)):  # a last word counts too
                visit = awaited.pop(reply.metadata.reply_to_message_id, None)
                if visit and reply.has_error():
                    log.warning(f"{visit.name} failed or has gone; its own log says why")
                elif visit and not has_our_terms(reply):
                    self._turn_away(visit)
                elif visit:
                    self.outdated.discard(visit.name)
                    replies.append(reply)
            awaited = {key: visit for key, visit in awaited.items() if visit in present}
            if now > started + self.timeout:
                break
        for visit in awaited.values():
            log.warning(f"{visit.name} did not answer within {self.timeout:g} s")
        return replies

    def _turn_away(self, visit: Visit) -> None:
        """Tell a client that checks no terms. It stops at an unknown setting, and prints its name."""
        log.warning(f"{visit.name} {OUTDATED}")
        self.outdated.add(visit.name)
        config = json.dumps(self.folder.config.model_dump() | {f"this client {OUTDATED}": True})
        settings = ConfigRecord({"config": config, "trained_on": ""})
        content = RecordDict({"settings": settings, "public": ArrayRecord()})
        list(self.grid.push_messages([Message(content, visit.node, "query.enrol")]))
