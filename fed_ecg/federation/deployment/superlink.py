"""The ServerApp's place in a SuperLink that starts no apps itself."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress

from flwr.cli.build import build_fab_from_disk
from flwr.common.serde import run_from_proto
from flwr.proto import control_pb2 as control
from flwr.proto import runtime_pb2 as runtime
from flwr.proto.fab_pb2 import Fab
from flwr.proto.node_pb2 import NodeInfo
from flwr.supercore.constant import TaskType
from flwr.supercore.control import ControlHttpClient
from flwr.supercore.heartbeat import HeartbeatSender, make_task_heartbeat_fn_http
from flwr.supercore.runtime import RuntimeHttpClient
from flwr.superlink.grid import HttpGrid

from fed_ecg.federation.deployment.site import Site
from fed_ecg.federation.records import SERVER_NODE, act_as


class OwnGrid(HttpGrid):
    """Starts the site's run and takes its ServerApp task, as `flwr run` and a SuperExec would."""

    def __init__(self, site: Site, port: int, check: Callable[[], None]) -> None:
        """`check` raises if a process that the server needs has ended."""
        self.site, self.check = site, check
        self.registered: dict[bytes, int] = {}
        address, ca = f"127.0.0.1:{port}", site.ca.read_bytes()
        self.control = ControlHttpClient.from_server_address(address, False, ca, [])
        self._register_members()
        app = build_fab_from_disk(site.path / "app")
        fab = Fab(hash_str=hashlib.sha256(app).hexdigest(), content=app)
        self.control.StartRun(control.StartRunRequest(fab=fab))
        with RuntimeHttpClient.from_server_address(address, False, ca, []) as executor:
            wanted = runtime.AcquireTaskRequest(supported_task_types=[TaskType.SERVER_APP])
            super().__init__(address, False, ca, token=executor.AcquireTask(wanted).token)
        self._retry_invoker.max_tries = 3  # not for ever
        task = self._runtime_client.PullTaskInput(runtime.PullTaskInputRequest())
        self.set_run(run_from_proto(task.run))
        act_as(SERVER_NODE, task.run.run_id, task.task_id)
        self.heartbeat = HeartbeatSender(make_task_heartbeat_fn_http(self._runtime_client))
        self.heartbeat.start()

    def get_nodes(self) -> Iterable[NodeInfo]:
        """The server asks this every second, so additions and revocations take effect here."""
        self.check()
        self._register_members()
        return super().get_nodes()

    def close(self) -> None:
        with suppress(RuntimeError):  # it has stopped already
            self.heartbeat.stop()
        self.control.close()
        super().close()

    def _register_members(self) -> None:
        roster = self.site.roster()
        for key in roster.keys() - self.registered.keys():
            request = control.RegisterNodeRequest(public_key=key)
            self.registered[key] = self.control.RegisterNode(request).node_id
        for key in self.registered.keys() - roster.keys():
            node = self.registered.pop(key)
            self.control.UnregisterNode(control.UnregisterNodeRequest(node_id=node))
