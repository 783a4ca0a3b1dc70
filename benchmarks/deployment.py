"""Measure a deployed round beside stock Flower deployments of `default`, all on loopback.

python benchmarks/deployment.py --data MITDB [--clients 3] [--rounds 4] [--only-ours]
python benchmarks/deployment.py --data MITDB --clients 20 --kill 5
python benchmarks/deployment.py --data MITDB --strips FOLDER [--recordings 2000]

The second kills clients in the middle of round 2. In the third, one of three sites holds that many
of the strips of the 2017 Challenge, under the config `sites`.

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
from fed_ecg.federation.deployment.status import describe, read_status
from fed_ecg.federation.processes import free_port, private_environment, running, wait_for_port
from fed_ecg.files import write_text
from fed_ecg.model.model import PACKAGED
from fed_ecg.recordings.databases import DS2

WAITING, WROTE = "Waiting for the server", "model.safetensors from"  # in a client's log
SMALL_SITE = 20  # strips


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
    def __init__(self, data: Path, clients: int, rounds: int, extends: str = "default") -> None:
        super().__init__()
        self.data, self.names, self.rounds = data.resolve(), DS2[:clients], rounds
        self.folder = Path(self.enter_context(TemporaryDirectory()))
        self.log = self.folder / "output.log"
        self.output = self.enter_context(self.log.open("a"))
        self.port = free_port()
        self.relay, self.config = Relay(self.port), self.folder / "config.toml"
        settings = {
            "extends": extends,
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
            self.client(name, self.data / name)
        return self.our_server()

    def client(self, name: str, source: Path) -> Popen:
        return self.start("fed-ecg", "deploy", "client", f"bundles/{name}", source)

    def our_server(self) -> Popen:
        options = f"--listen=127.0.0.1:{self.port}", f"--data={self.data}"
        return self.start("fed-ecg", "deploy", "server", ".", *options)

    def until(self, text: str, count: int, watched: Popen | None = None) -> tuple[float, float]:
        """Wait for so many of a text in the log. Return the seconds, and the peak memory in MB.

        That is the RSS of the `watched` process, or else the PSS of all.
        """
        started, peak, sampled = time.monotonic(), 0.0, 0.0
        while (log := self.log.read_text()).count(text) < count:
            if re.search("^(error:|Declined|Traceback)", log, re.MULTILINE):
                raise SystemExit(log[-3000:])
            if watched:
                with suppress(psutil.Error):
                    peak = max(peak, psutil.Process(watched.pid).memory_info().rss / 1e6)
            elif time.monotonic() > sampled + 5:  # reading the PSS of many processes is slow
                peak, sampled = max(peak, _total(_pss)), time.monotonic()
            time.sleep(0.05)
        return time.monotonic() - started, peak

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
                peak = max(peak, _total(_pss))
                sampled = time.monotonic()
            time.sleep(0.05)
        return np.r_[np.subtract(marks[-1], marks[0]) / (self.rounds - 1), peak]


def with_clients_killed(deployment: Deployment, killed: int) -> None:
    clients = [deployment.client(name, deployment.data / name) for name in deployment.names]
    deployment.until(WAITING, len(clients))
    deployment.our_server()
    _, before = deployment.until("Round 2: trained", 1)
    for client in clients[-killed:]:
        client.kill()
    seconds, after = deployment.until(WROTE, len(clients) - killed)
    print(describe(deployment.server))
    print(f"The others had their models {seconds:.0f} s after {killed} clients were killed")
    print(f"Peak memory: {max(before, after):,.0f} MB")


def with_a_large_site(deployment: Deployment, strips: Path, count: int) -> None:
    rows = (strips / "REFERENCE.csv").read_text().splitlines()
    shares = rows[:count], rows[-SMALL_SITE:], rows[-2 * SMALL_SITE : -SMALL_SITE]
    for name, share in zip(deployment.names, shares, strict=True):
        write_text(deployment.folder / name / "REFERENCE.csv", "\n".join(share))
        for file in (f"{row.split(',')[0]}.{kind}" for row in share for kind in ("hea", "mat")):
            (deployment.folder / name / file).symlink_to(strips.resolve() / file)
    large, *others = deployment.names
    client = deployment.client(large, deployment.folder / large)
    preparing, first_peak = deployment.until(WAITING, 1, client)
    client.kill()
    client.wait()
    client = deployment.client(large, deployment.folder / large)
    restarting, _ = deployment.until(WAITING, 2, client)
    for name in others:
        deployment.client(name, deployment.folder / name)
    deployment.our_server()
    _, second_peak = deployment.until(WROTE, len(shares), client)
    rounds = read_status(deployment.server)["rounds"][1:]
    cache = deployment.server.path.glob(f"bundles/{large}/cache/results/*")
    print(f"A site of {len(shares[0]):,} recordings")
    print(f"Seconds to prepare: {preparing:.1f}, and to start again: {restarting:.1f}")
    print(f"Seconds a round: {np.mean([each['seconds'] for each in rounds]):.1f}")
    print(f"Its peak memory: {max(first_peak, second_peak):,.0f} MB")
    print(f"Its cache: {sum(file.stat().st_size for file in cache) / 1e6:,.0f} MB")


def _pss(process: psutil.Process) -> float:
    return process.memory_full_info().pss / 1e6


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
    kill: Annotated[int, typer.Option(min=0, help="Clients to kill in round 2.")] = 0,
    strips: Annotated[Path | None, typer.Option(help="With their REFERENCE.csv.")] = None,
    recordings: Annotated[int, typer.Option(min=1, help="Strips at the large site.")] = 2000,
) -> None:
    if strips:
        with Deployment(data, 3, rounds, "sites") as deployment:
            return with_a_large_site(deployment, strips, recordings)
    if kill:
        with Deployment(data, clients, rounds) as deployment:
            return with_clients_killed(deployment, kill)
    return beside_stock_flower(data, clients, rounds, only_ours)


def beside_stock_flower(data: Path, clients: int, rounds: int, only_ours: bool) -> None:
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
