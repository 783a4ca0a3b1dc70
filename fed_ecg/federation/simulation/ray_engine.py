"""`flwr run` on a SuperLink of our own, which ends with the run."""

import re
from collections import deque
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from subprocess import PIPE, STDOUT
from tempfile import TemporaryDirectory

import tomli_w

from fed_ecg.errors import FedEcgError
from fed_ecg.federation.processes import (
    check_posix,
    free_port,
    private_environment,
    running,
    wait_for_port,
)
from fed_ecg.federation.simulation.plan import Plan, federation_of
from fed_ecg.files import write_text
from fed_ecg.progress import FLOWER_PREFIX, log
from fed_ecg.proxies import NO_PROXY

APPS = "fed_ecg.federation.simulation"


def run_on_ray(plan: Plan, file: Path) -> None:
    check_posix("the Ray engine", "leave out --engine: the local one gives the same files")
    log.info("Starting Flower's SuperLink and Ray")
    others: deque[str] = deque(maxlen=200)
    with TemporaryDirectory(prefix="fed-ecg-") as folder:
        _write_project(Path(folder), file)
        with flwr_run(
            Path(folder), "--federation-config", federation_of(len(plan.clients))
        ) as lines:
            for line in lines:
                if line.startswith(FLOWER_PREFIX):
                    log.info(line.removeprefix(FLOWER_PREFIX).rstrip())
                else:
                    others.append(line)
    if not (plan.out / "metrics.json").exists():  # flwr exits 0 regardless
        causes = re.findall(r"FedEcgError: (.*)", "".join(others))
        raise FedEcgError(causes[0] if causes else "Flower failed:\n" + "".join(list(others)[-15:]))


@contextmanager
def flwr_run(app: Path, *options: str) -> Iterator[Iterable[str]]:
    """Run a Flower app in simulation, and yield its lines of output as they come."""
    with TemporaryDirectory(prefix="fed-ecg-") as folder:
        home, port = Path(folder), free_port()
        env = private_environment(home) | NO_PROXY  # the plan has downloaded the records
        server_log = home / "superlink.log"
        connection = {"superlink": {"own": {"address": f"127.0.0.1:{port}", "insecure": True}}}
        write_text(home / ".flwr" / "config.toml", tomli_w.dumps(connection))
        superlink = (
            f"flower-superlink --insecure --simulation --host 127.0.0.1 --port {port}".split()
        )
        command = ["flwr", "run", str(app.resolve()), "own", "--stream", *options]
        with (
            server_log.open("w") as file,
            running(superlink, env, cwd=home, stdout=file, stderr=STDOUT) as server,
        ):
            wait_for_port(port, server, server_log)
            with running(
                command, env, cwd=home, stdout=PIPE, stderr=STDOUT, encoding="utf-8"
            ) as run:
                yield run.stdout or ()


def _write_project(folder: Path, plan: Path) -> None:
    """Write a Flower app that points at the installed package."""
    app = {
        "publisher": "fed-ecg",
        "components": {
            "serverapp": f"{APPS}.server_app:app",
            "clientapp": f"{APPS}.client_app:app",
        },
        "config": {"plan": str(plan)},
    }
    project = {"project": {"name": "fed-ecg", "version": "1.0.0"}, "tool": {"flwr": {"app": app}}}
    write_text(folder / "pyproject.toml", tomli_w.dumps(project))
