"""`deploy`: a federation across machines."""

import json
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from fed_ecg.cli.analyze import RECORDING, Lead, Rate
from fed_ecg.cli.simulate import Data

commands = typer.Typer(
    name="deploy", help="Run the server and each client apart.", no_args_is_help=True
)

Folder = Annotated[Path, Argument(help="The server's folder.")]
Names = Annotated[list[str], Argument(help="A pseudonym for each client; the server sees them.")]


@commands.command()
def setup(
    folder: Folder,
    names: Names,
    address: Annotated[
        str, Option(help="HOST:PORT at which clients reach the server.")
    ] = "127.0.0.1:8443",
    config: Annotated[
        str, Option(help="default, sites, extended, patent, demo, or a TOML file.")
    ] = "default",
) -> None:
    """Make the server's folder, its certificates, and a bundle for each client."""
    from fed_ecg.federation.deployment.folders import set_up

    set_up(folder, names, address, config)
    print(
        f"Move each folder in {folder / 'bundles'} to its client's machine. Then run\n"
        f"  here:  fed-ecg deploy server {folder}\n"
        f"  there: fed-ecg deploy client {names[0]} FILE|DIR"
    )


@commands.command()
def server(
    folder: Folder,
    model: Annotated[
        Path | None, Option(help="The public model, from `pretrain`. Default: pretrain on DS1.")
    ] = None,
    data: Data = None,
    listen: Annotated[
        str | None, Option(help="HOST:PORT to bind. Default: the clients' address.")
    ] = None,
    quorum: Annotated[float, Option(help="The share of the clients that a round needs.")] = 0.6,
    timeout: Annotated[float, Option(help="Seconds to wait for a straggler.")] = 120,
    wait: Annotated[float, Option(help="Seconds to wait for a quorum.")] = 900,
    stay: Annotated[
        bool, Option("--stay", help="Stay up: serve newcomers, and learn from new labels.")
    ] = False,
    reference: Annotated[
        Path | None,
        Option(help="A folder of labelled recordings to check candidates on. Default: DS1."),
    ] = None,
) -> None:
    """Run the rounds, or resume them, until every client has its model."""
    from fed_ecg.federation.deployment.server import run_server
    from fed_ecg.federation.deployment.transport import Patience

    run_server(folder, model, data, listen, Patience(quorum, timeout, wait, stay), reference)


@commands.command()
def client(
    bundle: Annotated[Path, Argument(help="This client's bundle, which will hold its model.")],
    recording: Annotated[Path, Argument(help=f"{RECORDING} Or a site's folder of them.")],
    labels: Annotated[
        str, Option(help="An annotator, an annotation file or a time_s,class table.")
    ] = "atr",
    minutes: Annotated[
        float | None, Option(min=0, help="Of labels to learn from; inf for all. Default: X.")
    ] = None,
    fs: Rate = None,
    lead: Lead = None,
    stay: Annotated[
        bool, Option("--stay", help="Stay up: watch the files, and take each new version.")
    ] = False,
) -> None:
    """Take part with a patient's recording or a site's folder, and get a model of its own."""
    from fed_ecg.federation.deployment.connection import run_client

    model = run_client(
        bundle, recording, labels=labels, minutes=minutes, fs=fs, lead=lead, stay=stay
    )
    print(f"This client's model is {model}; give it to `analyze` or `monitor` as --model")


@commands.command()
def status(
    folder: Folder, as_json: Annotated[bool, Option("--json", help="For a program.")] = False
) -> None:
    """Show who is connected, the rounds, the versions and the ε spent."""
    from fed_ecg.federation.deployment.folders import ServerFolder
    from fed_ecg.federation.deployment.status import describe, read_status

    opened = ServerFolder(folder)
    print(json.dumps(read_status(opened), indent=1) if as_json else describe(opened))


@commands.command()
def rollback(
    folder: Folder,
    version: Annotated[
        int | None, Argument(help="Default: the one that the version in use grew from.")
    ] = None,
) -> None:
    """Go back to an earlier shared model, whether or not the server runs."""
    from fed_ecg.federation.deployment.folders import ServerFolder
    from fed_ecg.federation.deployment.versions import Versions

    number = Versions(ServerFolder(folder)).roll_back(version)
    print(f"Version {number} is in use. Each client gets it when it is next connected")


@commands.command()
def add(folder: Folder, names: Names) -> None:
    """Make bundles for more clients, during the rounds or after them."""
    from fed_ecg.federation.deployment.folders import ServerFolder

    for bundle in ServerFolder(folder).add(names):
        print(f"Move {bundle} to its client's machine")


@commands.command()
def revoke(folder: Folder, name: Annotated[str, Argument(help="The client's name.")]) -> None:
    """Shut a client out for good. A running server drops it within seconds."""
    from fed_ecg.federation.deployment.folders import ServerFolder

    ServerFolder(folder).revoke(name)
    print(f"Revoked {name}")
