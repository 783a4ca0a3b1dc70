"""The server's processes: a SuperLink on loopback, nginx in front of it, and the strategy here."""

import logging
import socket
from contextlib import ExitStack, closing
from pathlib import Path
from subprocess import STDOUT, Popen

import httpx

from fed_ecg.errors import FedEcgError
from fed_ecg.federation.deployment.folders import ServerFolder, check_address
from fed_ecg.federation.deployment.gateway import find_nginx, gateway_settings
from fed_ecg.federation.deployment.server_app import coordinator_of
from fed_ecg.federation.deployment.superlink import OwnGrid
from fed_ecg.federation.deployment.transport import Patience
from fed_ecg.federation.processes import (
    check_posix,
    free_port,
    private_environment,
    running,
    wait_for_port,
)
from fed_ecg.files import write_text
from fed_ecg.progress import log
from fed_ecg.proxies import direct_if_local


def run_server(
    location: str | Path,
    model: str | Path | None = None,
    data: str | Path | None = None,
    listen: str | None = None,
    patience: Patience | None = None,
    reference: str | Path | None = None,
) -> None:
    """Run or resume a federation, until every client has its model. One that stays goes on."""
    check_posix("the server", "run it on Linux, as in WSL")
    folder, patience = ServerFolder(location), patience or Patience()
    listen, nginx = check_address(listen or folder.address), find_nginx()
    logging.getLogger("flwr").setLevel(logging.CRITICAL)  # it narrates each stage of each sum
    with folder.claimed(), ExitStack() as stack:
        _check_free(listen)
        coordinator = coordinator_of(folder, patience, model, data, reference)
        stack.enter_context(direct_if_local("https://127.0.0.1"))  # downloads are over
        env, port = private_environment(folder.path / "flower"), free_port()
        children: dict[Path, Popen] = {}

        def start(name: str, command: list[str | Path]) -> Popen:
            path = folder.path / f"{name}.log"
            output = stack.enter_context(path.open("w"))
            process = running(command, env, cwd=folder.path, stdout=output, stderr=STDOUT)
            children[path] = stack.enter_context(process)
            return children[path]

        def check() -> None:
            for path, process in children.items():
                if process.poll() is not None:
                    raise FedEcgError(
                        f"{path.stem} has ended; see {path}, then start the server again to resume"
                    )

        superlink = start("superlink", [*superlink_command(port), "--isolation=process"])
        wait_for_port(port, superlink, folder.path / "superlink.log")
        try:
            grid = stack.enter_context(closing(OwnGrid(folder, port, check)))
            write_text(folder.path / "nginx-current.conf", gateway_settings(listen, port))
            # Only now that the clients are registered, since a client that is refused gives up.
            start("nginx", [nginx, "-p", folder.path, "-c", "nginx-current.conf"])
            log.info(f"Listening on {listen} for {len(folder.names())} clients")
            coordinator.serve(grid)
        except httpx.HTTPError as error:
            check()
            raise FedEcgError(
                f"the SuperLink failed ({error}); start the server again to resume"
            ) from error


def superlink_command(port: int) -> list[str | Path]:
    """Return the command for a SuperLink that runs in the server's folder and stores nothing."""
    return [
        *("flower-superlink", "--host=127.0.0.1", f"--port={port}", "--enable-supernode-auth"),
        *("--ssl-ca-certfile=ca.crt", "--ssl-certfile=server.pem", "--ssl-keyfile=server.key"),
    ]


def _check_free(address: str) -> None:
    host, _, port = address.rpartition(":")
    family = socket.AF_INET6 if host.startswith("[") else socket.AF_INET
    try:
        socket.create_server((host.strip("[]"), int(port)), family=family).close()
    except OSError as error:
        raise FedEcgError(
            f"cannot listen on {address} ({error.strerror}); free the port, or give --listen"
            " an address of this machine"
        ) from None
