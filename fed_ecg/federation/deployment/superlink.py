"""The ServerApp's place in a SuperLink that starts no apps itself."""

import hashlib
from collections.abc import Callable, Iterable
from contextlib import suppress

from fed_ecg.federation import flower
from fed_ecg.federation.deployment.folders import ServerFolder


class OwnGrid(flower.HttpGrid):
    """Starts the server's run and takes its ServerApp task, as `flwr run` and a SuperExec would."""

    def __init__(self, folder: ServerFolder, port: int, check: Callable[[], None]) -> None:
        """`check` raises if a process that the server needs has ended."""
        self.folder, self.check = folder, check
        self.registered: dict[bytes, int] = {}
        address, ca = f"127.0.0.1:{port}", folder.ca.read_bytes()
        self.control = flower.ControlHttpClient.from_server_address(address, False, ca, [])
        self._register_clients()
        app = flower.build_fab_from_disk(folder.path / "app")
        fab = flower.Fab(hash_str=hashlib.sha256(app).hexdigest(), content=app)
        self.control.StartRun(flower.StartRunRequest(fab=fab))
        with flower.RuntimeHttpClient.from_server_address(address, False, ca, []) as executor:
            wanted = flower.AcquireTaskRequest(supported_task_types=[flower.TaskType.SERVER_APP])
            super().__init__(address, False, ca, token=executor.AcquireTask(wanted).token)
        flower.limit_retries(self, 3)
        api = flower.runtime_api(self)
        task = api.PullTaskInput(flower.PullTaskInputRequest())
        self.set_run(flower.run_from_proto(task.run))
        flower.act_as(flower.SERVER_NODE, task.run.run_id, task.task_id)
        self.heartbeat = flower.HeartbeatSender(flower.make_task_heartbeat_fn_http(api))
        self.heartbeat.start()

    def get_nodes(self) -> Iterable[flower.NodeInfo]:
        """The server asks this every second, so additions and revocations take effect here."""
        self.check()
        self._register_clients()
        return super().get_nodes()

    def close(self) -> None:
        with suppress(RuntimeError):  # it has stopped already
            self.heartbeat.stop()
        self.control.close()
        super().close()

    def _register_clients(self) -> None:
        roster = self.folder.roster()
        for key in roster.keys() - self.registered.keys():
            request = flower.RegisterNodeRequest(public_key=key)
            self.registered[key] = self.control.RegisterNode(request).node_id
        for key in self.registered.keys() - roster.keys():
            node = self.registered.pop(key)
            self.control.UnregisterNode(flower.UnregisterNodeRequest(node_id=node))
