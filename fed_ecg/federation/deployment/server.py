"""The server's processes: a SuperLink on loopback, nginx in front of it, and the strategy here."""

import logging
import socket
from contextlib import ExitStack, closing
from pathlib import Path
from subprocess import STDOUT, Popen

import httpx

from fed_ecg.errors import FedEcgError
from fed_ecg.federation.deployment.gateway import find_nginx, gateway_settings
from fed_ecg.federation.deployment.server_app import Patience, SecureStrategy, starting_model
from fed_ecg.federation.deployment.site import Site, check_address
from fed_ecg.federation.deployment.superlink import OwnGrid
from fed_ecg.federation.environment import private_environment
from fed_ecg.federation.processes import check_posix, free_port, running, wait_for_port
from fed_ecg.files import write_text
from fed_ecg.progress import log
from fed_ecg.proxies import direct_if_local


def run_server(
    folder: str | Path,
    model: str | Path | None = None,
    data: str | Path | None = None,
    listen: str | None = None,
    patience: Patience | None = None,
) -> None:
    """Run or resume a site's federation, until every member has its model."""
    check_posix("the server", "run it on Linux, as in WSL")
    site, patience = Site(folder), patience or Patience()
    listen, nginx = check_address(listen or site.address), find_nginx()
    logging.getLogger("flwr").setLevel(logging.CRITICAL)  # it narrates each stage of each sum
    with site.claimed(), ExitStack() as stack:
        _check_free(listen)
        strategy = SecureStrategy(site, starting_model(site, model, data), patience)
        stack.enter_context(direct_if_local("https://127.0.0.1"))  # downloads are over
        env, port = private_environment(site.path / "flower"), free_port()
        children: dict[Path, Popen] = {}

        def start(name: str, command: list[str | Path]) -> Popen:
            path = site.path / f"{name}.log"
            output = stack.enter_context(path.open("w"))
            process = running(command, env, cwd=site.path, stdout=output, stderr=STDOUT)
            children[path] = stack.enter_context(process)
            return children[path]

        def check() -> None:
            for path, process in children.items():
                if process.poll() is not None:
                    raise FedEcgError(
                        f"{path.stem} has ended; see {path}, then start the server again to resume"
                    )

        superlink = start("superlink", [*superlink_command(port), "--isolation=process"])
        wait_for_port(port, superlink, site.path / "superlink.log")
        try:
            grid = stack.enter_context(closing(OwnGrid(site, port, check)))
            write_text(site.path / "nginx-current.conf", gateway_settings(listen, port))
            # Only now that the members are registered, since a client that is refused gives up.
            start("nginx", [nginx, "-p", site.path, "-c", "nginx-current.conf"])
            log.info(f"Listening on {listen} for {len(site.names())} clients")
            strategy.serve(grid)
        except httpx.HTTPError as error:
            check()
            raise FedEcgError(
                f"the SuperLink failed ({error}); start the server again to resume"
            ) from error


def superlink_command(port: int) -> list[str | Path]:
    """Return the command for a SuperLink that runs in a site's folder and stores nothing."""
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
