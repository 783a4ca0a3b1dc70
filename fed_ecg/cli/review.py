"""`review`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

import fed_ecg
from fed_ecg.cli.analyze import RECORDING, Lead, ModelFile, Rate

commands = typer.Typer()


@commands.command()
def review(
    file: Annotated[Path, Argument(help=RECORDING)],
    model: ModelFile = None,
    oracle: Annotated[
        str | None,
        Option(help="No page: an annotator such as atr, or a label file, gives the answers."),
    ] = None,
    budget: Annotated[
        int | None, Option(min=0, help="How many questions the oracle answers. Default: 50.")
    ] = None,
    fs: Rate = None,
    lead: Lead = None,
    out: Annotated[
        Path, Option(help="The folder for the labels, the personal model and the outputs.")
    ] = Path("results"),
    port: Annotated[int, Option(min=0, max=65535, help="On 127.0.0.1. 0 picks a free one.")] = 0,
    browser: Annotated[bool, Option(help="Open the page in the default browser.")] = True,
) -> None:
    """Label the few beats that teach the most on a local page, and get the patient's own model."""
    fed_ecg.review(
        file,
        out,
        oracle=oracle,
        budget=budget,
        model=model,
        fs=fs,
        lead=lead,
        port=port,
        browser=browser,
    )
