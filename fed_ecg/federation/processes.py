"""Flower's and Ray's own programs: they stay on this machine, and leave nothing running."""

import os
import socket
import subprocess
import sys
import sysconfig
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import psutil

from fed_ecg.cache import cache_folder
from fed_ecg.errors import FedEcgError
from fed_ecg.federation import STAY_LOCAL
from fed_ecg.files import write_text
from fed_ecg.proxies import loopback_exempt


def private_environment(home: Path) -> dict[str, str]:
    """Return variables for a child process that keeps Flower's and Ray's state under `home`."""
    write_text(home / "ray_bootstrap_config.yaml", "{}")  # else Ray asks cloud metadata services
    cluster = os.environ.get("RAY_ADDRESS", "local")  # else Ray joins any cluster that it finds
    return {
        **os.environ,
        **STAY_LOCAL,
        **loopback_exempt(),
        "PYTHONUNBUFFERED": "1",
        "HOME": str(home),
        "FLWR_HOME": str(home / ".flwr"),
        "FED_ECG_CACHE": str(cache_folder()),
        "PATH": os.pathsep.join([sysconfig.get_path("scripts"), *os.get_exec_path()]),
        "RAY_ADDRESS": cluster,
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0" if cluster == "local" else "1",  # 0: loopback
    }


def check_posix(what: str, remedy: str) -> None:
    """Refuse on Windows, where `running` has no process groups and no shell."""
    if sys.platform == "win32":
        raise FedEcgError(f"{what} needs a POSIX system, which Windows is not; {remedy}")


@contextmanager
def running(
    command: Sequence[str | Path], env: Mapping[str, str], **options: Any
) -> Iterator[subprocess.Popen]:
    """Run a command for the length of the block, then end it and all that it started."""
    mark = uuid4().hex  # inherited, so it also finds grandchildren whose parent has gone
    marked = {**env, "FED_ECG_PROCESS": mark}
    with (
        subprocess.Popen(command, env=marked, start_new_session=True, **options) as process,
        # Ends the command's group when its input closes, as it does even if we are killed.
        subprocess.Popen(
            ["/bin/sh", "-c", f"read _; kill -KILL -{process.pid} 2>/dev/null"],
            stdin=subprocess.PIPE,
            start_new_session=True,
        ),
    ):
        try:
            yield process
        finally:
            while family := _family(mark):
                for child in family:
                    with suppress(psutil.Error):
                        child.kill()
                time.sleep(0.05)
            process.kill()


def free_port() -> int:
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return probe.getsockname()[1]


def wait_for_port(port: int, process: subprocess.Popen, log: Path, seconds: float = 120) -> None:
    """Return when the process listens on a loopback port."""
    deadline = time.monotonic() + seconds
    while process.poll() is None and time.monotonic() < deadline:
        with suppress(OSError), socket.create_connection(("127.0.0.1", port), timeout=1):
            return
        time.sleep(0.05)
    raise FedEcgError(f"a server did not start on port {port}: {log.read_text()[-500:]}")


def _family(mark: str) -> set[psutil.Process]:
    family: set[psutil.Process] = set()
    for process in psutil.process_iter():
        with suppress(psutil.Error):
            if process.environ().get("FED_ECG_PROCESS") == mark:
                family.update([process, *process.children(recursive=True)])
    return family
