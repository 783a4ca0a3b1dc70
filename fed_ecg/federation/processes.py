"""Child processes that leave nothing running behind them."""

import socket
import subprocess
import sys
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any
from uuid import uuid4

import psutil

from fed_ecg.errors import FedEcgError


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
                for member in family:
                    with suppress(psutil.Error):
                        member.kill()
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
