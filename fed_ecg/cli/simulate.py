"""`run`, `compare`, `pretrain`, `rebuild` and `flwr`."""

import os
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Argument, Option

import fed_ecg
from fed_ecg.cli.analyze import check_model_file

commands = typer.Typer()

Config = Annotated[
    str,
    Option(
        help="default, extended, patent, demo, review, public, local, fedavg, pooled, sites,"
        " sites-local, sites-pooled, or a TOML file."
    ),
]
Seed = Annotated[int | None, Option(min=0, help="Default: the config's.")]
Data = Annotated[
    Path | None,
    Option(
        help="The MIT-BIH folder, or a folder of databases. Default: FED_ECG_DATA, or a cached"
        " download."
    ),
]
Clients = Annotated[
    Path | None, Option(help="A folder with a recording for each patient, in place of DS2.")
]
Sites = Annotated[
    Path | None, Option(help="A folder with a subfolder of recordings and labels for each site.")
]
Test = Annotated[
    Path | None, Option(help="A folder of other patients, to score the models of --sites on.")
]
Out = Annotated[Path | None, Option(help="A new or empty folder. Default: one under runs/.")]


@commands.command()
def run(
    config: Config = "default",
    data: Data = None,
    clients: Clients = None,
    sites: Sites = None,
    test: Test = None,
    engine: Annotated[Literal["local", "ray"], Option(help="One process, or Ray.")] = "local",
    seed: Seed = None,
    out: Out = None,
) -> None:
    """Pretrain a public model, federate patients or sites, and score their models."""
    fed_ecg.run(config, data, clients, engine, seed, out, sites, test)


@commands.command()
def compare(
    configs: Annotated[
        list[str] | None,
        Argument(help="Names or files. Default: the baselines, patent and default."),
    ] = None,
    seeds: Annotated[int, Option(min=1, max=100, help="How many seeds, counted from 0.")] = 5,
    data: Data = None,
    clients: Clients = None,
    sites: Sites = None,
    test: Test = None,
    against: Annotated[
        str | None, Option(help="The reference. Default: local, sites-local, or the first.")
    ] = None,
    out: Annotated[
        Path | None,
        Option(help="A new folder, or a comparison's to go on in. Default: under runs/."),
    ] = None,
) -> None:
    """Run several configs with several seeds, and print one table."""
    from fed_ecg.reports.tables import comparison_table

    comparison = fed_ecg.compare(configs, range(seeds), data, clients, against, out, sites, test)
    print(comparison_table(comparison))


@commands.command()
def pretrain(
    out: Annotated[Path, Option(help="The model file to write.")],
    config: Config = "default",
    data: Data = None,
    also: Annotated[
        list[Path] | None, Option(help="A folder of labelled recordings to learn from too.")
    ] = None,
    seed: Seed = None,
) -> None:
    """Train a public model on DS1, for a server to start from or for `analyze`."""
    check_model_file(out)
    fed_ecg.save_model(fed_ecg.pretrain(config, data, also or (), seed), out)
    print(f"Wrote {out}")


@commands.command()
def rebuild(
    out: Annotated[Path, Option(help="The model file to write.")],
    data: Annotated[
        Path | None, Option(help="A folder of the public databases. Default: a cached download.")
    ] = None,
    seed: Annotated[int, Option(min=0, max=2**32 - 1)] = 0,
) -> None:
    """Train the packaged model anew, with its rhythm network, from public databases."""
    check_model_file(out)
    fed_ecg.save_model(fed_ecg.rebuild(data, seed), out)
    print(f"Wrote {out}")


@commands.command(context_settings={"allow_extra_args": True, "ignore_unknown_options": True})
def flwr(context: typer.Context) -> None:
    """Run Flower's own command with no telemetry, no cloud probes and no reinstalling of torch."""
    from fed_ecg.cache import cache_folder
    from fed_ecg.federation.processes import private_environment

    os.execvpe("flwr", ["flwr", *context.args], private_environment(cache_folder() / "flower"))
