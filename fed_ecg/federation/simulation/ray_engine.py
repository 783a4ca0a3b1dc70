"""`flwr run` on a SuperLink of our own, which ends with the run."""

import re
from collections import deque
from pathlib import Path
from subprocess import PIPE, STDOUT
from tempfile import TemporaryDirectory

import tomli_w

from fed_ecg.errors import FedEcgError
from fed_ecg.federation.environment import private_environment
from fed_ecg.federation.processes import free_port, running, wait_for_port
from fed_ecg.federation.simulation.plan import Choices
from fed_ecg.files import write_text
from fed_ecg.progress import FLOWER_PREFIX, log

APPS = "fed_ecg.federation.simulation"


def run_on_ray(choices: Choices, nodes: int) -> None:
    log.info("Starting Flower's SuperLink and Ray")
    with TemporaryDirectory(prefix="fed-ecg-") as folder:
        home, port = Path(folder), free_port()
        env = private_environment(home)
        _write_project(home, port, choices)
        superlink = [
            "flower-superlink",
            "--insecure",
            "--simulation",
            "--host=127.0.0.1",
            f"--port={port}",
        ]
        size = f"num-supernodes={nodes} client-resources-num-cpus=1"
        flwr_run = [
            "flwr",
            "run",
            str(home / "app"),
            "own",
            "--stream",
            "--federation-config",
            size,
        ]
        with (
            (home / "superlink.log").open("w") as superlink_log,
            running(superlink, env, cwd=home, stdout=superlink_log, stderr=STDOUT) as server,
        ):
            wait_for_port(port, server, home / "superlink.log")
            with running(
                flwr_run, env, cwd=home, stdout=PIPE, stderr=STDOUT, encoding="utf-8"
            ) as run:
                others: deque[str] = deque(maxlen=200)
                for line in run.stdout or ():
                    if line.startswith(FLOWER_PREFIX):
                        log.info(line.removeprefix(FLOWER_PREFIX).rstrip())
                    else:
                        others.append(line)
    if not (choices.out and (choices.out / "metrics.json").exists()):  # flwr exits 0 regardless
        causes = re.findall(r"FedEcgError: (.*)", "".join(others))
        raise FedEcgError(causes[0] if causes else "Flower failed:\n" + "".join(list(others)[-15:]))


def _write_project(home: Path, port: int, choices: Choices) -> None:
    """Write a Flower app that points at the installed package, and the connection to run it on."""
    app = {
        "publisher": "fed-ecg",
        "components": {
            "serverapp": f"{APPS}.server_app:app",
            "clientapp": f"{APPS}.client_app:app",
        },
        "config": choices.to_run_config(),
    }
    project = {"project": {"name": "fed-ecg", "version": "1.0.0"}, "tool": {"flwr": {"app": app}}}
    connection = {"superlink": {"own": {"address": f"127.0.0.1:{port}", "insecure": True}}}
    write_text(home / "app" / "pyproject.toml", tomli_w.dumps(project))
    write_text(home / ".flwr" / "config.toml", tomli_w.dumps(connection))
