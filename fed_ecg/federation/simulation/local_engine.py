"""The ServerApp and all ClientApps in this process."""

import secrets
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NoReturn

from flwr.app import Context, Message, RecordDict
from flwr.clientapp import ClientApp
from flwr.serverapp import Grid

from fed_ecg.federation.flower import SERVER_NODE, act_as
from fed_ecg.federation.simulation import client_app, server_app
from fed_ecg.federation.simulation.plan import Plan
from fed_ecg.parallel import in_threads


class LocalGrid(Grid):
    """Delivers a message by calling the ClientApp with its node's context."""

    def __init__(self, app: ClientApp, size: int) -> None:
        self.app, self.run_id = app, secrets.randbits(62)
        act_as(SERVER_NODE, self.run_id)
        self.contexts = {
            node: Context(self.run_id, node, {"num-partitions": size}, RecordDict(), {})
            for node in range(SERVER_NODE + 1, SERVER_NODE + 1 + size)
        }

    def get_node_ids(self) -> list[int]:
        return list(self.contexts)

    def send_and_receive(
        self, messages: Iterable[Message], *, timeout: float | None = None
    ) -> list[Message]:
        return in_threads(lambda m: self.app(m, self.contexts[m.metadata.dst_node_id]), messages)

    def _unused(self, *args: Any, **kwargs: Any) -> NoReturn:
        raise NotImplementedError("the local engine only has send_and_receive")

    set_run = create_message = push_messages = pull_messages = _unused
    run = property(_unused)


def run_locally(plan: Plan, file: Path) -> None:
    grid = LocalGrid(client_app.app, len(plan.clients))
    context = Context(grid.run_id, SERVER_NODE, {}, RecordDict(), {"plan": str(file)})
    try:
        server_app.app(grid, context)
    finally:
        grid.contexts.clear()  # so that after Ctrl-C no further client starts to prepare
