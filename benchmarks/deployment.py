"""Measure a deployed round beside stock Flower deployments of `default`, all on loopback.

python benchmarks/deployment.py --data MITDB [--clients 3] [--rounds 4] [--only-ours]

Figures are means over the rounds after the first. Bytes are counted by a relay between the clients
and the server, so they include TLS and polling. Memory is the peak PSS of all processes together.
"""

import re
import shutil
import socket
import threading
import time
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from subprocess import STDOUT, Popen
from tempfile import TemporaryDirectory
from typing import Annotated

import numpy as np
import psutil
import tomli_w
import typer

from fed_ecg.federation.deployment.folders import set_up
from fed_ecg.federation.deployment.server import superlink_command
from fed_ecg.federation.processes import free_port, private_environment, running, wait_for_port
from fed_ecg.files import write_text
from fed_ecg.model.model import PACKAGED
from fed_ecg.recordings.databases import DS2


class Relay:
    """Passes connections on to a loopback port, and counts their bytes."""

    def __init__(self, target: int) -> None:
        self.listener, self.sizes = socket.create_server(("127.0.0.1", 0)), list[int]()
        self.address = f"127.0.0.1:{self.listener.getsockname()[1]}"
        threading.Thread(target=self._accept, args=[target], daemon=True).start()

    def _accept(self, target: int) -> None:
        while True:
            near = self.listener.accept()[0]
            try:
                far = socket.create_connection(("127.0.0.1", target))
            except OSError:
                near.close()
                continue
            for ends in ((near, far), (far, near)):
                ends[0].setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
                threading.Thread(target=self._copy, args=ends, daemon=True).start()

    def _copy(self, source: socket.socket, sink: socket.socket) -> None:
        with suppress(OSError):
            while data := source.recv(2**16):
                self.sizes.append(len(data))
                sink.sendall(data)
        with suppress(OSError):
            sink.shutdown(socket.SHUT_RDWR)


class Deployment(ExitStack):
    def __init__(self, data: Path, clients: int, rounds: int) -> None:
        super().__init__()
        self.data, self.names, self.rounds = data.resolve(), DS2[:clients], rounds
        self.folder = Path(self.enter_context(TemporaryDirectory()))
        self.log = self.folder / "output.log"
        self.output = self.enter_context(self.log.open("a"))
        self.port = free_port()
        self.relay, self.config = Relay(self.port), self.folder / "config.toml"
        settings = {
            "patients": {"count": clients},
            "pretraining": {"model": str(PACKAGED)},
            "rounds": {"limit": rounds, "threshold": 1e-9},
        }
        write_text(self.config, tomli_w.dumps(settings))
        self.server = set_up(self.folder / "site", self.names, self.relay.address, self.config)
        self.env = private_environment(self.folder) | {"OMP_NUM_THREADS": "1"}

    def start(self, *command: str | Path) -> Popen:
        options = {"cwd": self.server.path, "stdout": self.output, "stderr": STDOUT}
        return self.enter_context(running(command, self.env, **options))

    def ours(self) -> Popen:
        for name in self.names:
            self.start("fed-ecg", "deploy", "client", f"bundles/{name}", self.data / name)
        return self.start("fed-ecg", "deploy", "server", ".", f"--listen=127.0.0.1:{self.port}")

    def stock(self) -> Popen:
        """The same apps, and so the same secure sums, on Flower's own programs."""
        bundles = self.server.path / "bundles"
        self._start_flower(lambda name: f'bundle="{bundles / name}" recording="{self.data / name}"')
        return self.start(
            "flwr", "run", "app", "site", "--stream", "-c", f'site="{self.server.path}"'
        )

    def stock_in_the_clear(self) -> Popen:
        """The simulation's apps: one message a round, and the server sees each update."""
        self._start_flower(lambda name: f"num-partitions={len(self.names)}")
        project = self.folder / "simulation"
        project.mkdir()
        for file in ("pyproject.toml", "server_app.py", "client_app.py"):
            shutil.copy(Path(__file__).parents[1] / file, project)
        choices = f'config="{self.config}" data="{self.data}" out="{self.folder / "run"}"'
        return self.start("flwr", "run", project, "site", "--stream", "-c", choices)

    def _start_flower(self, node_config: Callable[[str], str]) -> None:
        wait_for_port(self.port, self.start(*superlink_command(self.port)), self.log)
        link = {"address": f"127.0.0.1:{self.port}", "root-certificates": str(self.server.ca)}
        write_text(self.folder / ".flwr/config.toml", tomli_w.dumps({"superlink": {"site": link}}))
        for name in self.names:
            bundle = self.server.path / "bundles" / name
            self.start("flwr", "supernode", "register", f"members/{name}.pub", "site").wait()
            self.start(
                *(
                    "flower-supernode",
                    f"--superlink={self.server.address}",
                    f"--port={free_port()}",
                ),
                *("--root-certificates=ca.crt", f"--auth-supernode-private-key={bundle}/node.key"),
                f"--node-config={node_config(name)}",
            )

    def measure(self, server: Popen) -> np.ndarray:
        """Return seconds, CPU seconds and MB a client for one round, and the peak memory in MB."""
        marks: list[list[float]] = []
        peak, sampled = 0.0, 0.0
        while len(marks) < self.rounds:
            ended = server.poll() is not None
            if len(re.findall(r"Round \d+ of", self.log.read_text())) > len(marks):
                cpu = _total(lambda process: sum(process.cpu_times()[:4]))
                marks.append([time.monotonic(), cpu, sum(self.relay.sizes) / 1e6 / len(self.names)])
            elif ended or "Declined" in self.log.read_text():
                raise SystemExit(self.log.read_text()[-3000:])
            elif marks and time.monotonic() > sampled + 1:
                peak = max(peak, _total(lambda process: process.memory_full_info().pss / 1e6))
                sampled = time.monotonic()
            time.sleep(0.05)
        return np.r_[np.subtract(marks[-1], marks[0]) / (self.rounds - 1), peak]


def _total(reading: Callable[[psutil.Process], float]) -> float:
    total = 0.0
    for process in psutil.Process().children(recursive=True):
        with suppress(psutil.Error):
            total += reading(process)
    return total


def main(
    data: Annotated[Path, typer.Option(help="The MIT-BIH folder.")],
    clients: Annotated[int, typer.Option(min=3, max=len(DS2))] = 3,
    rounds: Annotated[int, typer.Option(min=2)] = 4,
    only_ours: bool = False,
) -> None:
    kinds = {"`fed-ecg deploy`, secure sums": Deployment.ours}
    if not only_ours:
        kinds["stock Flower, secure sums"] = Deployment.stock
        kinds["stock Flower, updates in the clear"] = Deployment.stock_in_the_clear
    print("| Deployment | Seconds | × ours | CPU seconds | MB a client | Memory, MB |")
    print("|---|--:|--:|--:|--:|--:|")
    ours = None
    for title, start in kinds.items():
        with Deployment(data, clients, rounds) as deployment:
            seconds, cpu, traffic, memory = deployment.measure(start(deployment))
        ours = ours or seconds
        figures = (
            f"{seconds:.1f} | {seconds / ours:.1f} | {cpu:.1f} | {traffic:.2f} | {memory:,.0f}"
        )
        print(f"| {title} | {figures} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
