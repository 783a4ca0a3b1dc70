"""`analyze`, `personalize`, `monitor` and `export`."""

import sys
from contextlib import closing
from io import BufferedIOBase
from pathlib import Path
from typing import Annotated, cast

import typer
from typer import Argument, Option

import fed_ecg
from fed_ecg.errors import FedEcgError

commands = typer.Typer()

RECORDING = "WFDB, EDF, BDF or delimited text."
ModelFile = Annotated[
    Path | None, Option(help="From `personalize`, `review` or `run`. Default: the packaged model.")
]
Rate = Annotated[
    float | None, Option(help="The sampling rate in Hz, if the input doesn't give it.")
]
Lead = Annotated[str | None, Option(help="The main lead's name or number.")]


@commands.command()
def analyze(
    files: Annotated[list[Path], Argument(help=RECORDING, readable=False)],
    model: ModelFile = None,
    fs: Rate = None,
    lead: Lead = None,
    out: Annotated[Path, Option(help="The folder for the outputs.")] = Path("results"),
) -> None:
    """Find each recording's beats and rhythms, and write annotations, a table, JSON and a report."""
    from fed_ecg.batch.analyze_files import Failure, analyze_files

    failed = total = 0
    with closing(analyze_files(files, out, fs, lead, model)) as outcomes:
        for outcome in outcomes:
            total += 1
            if isinstance(outcome, Failure):
                print(f"error: {outcome.message}", file=sys.stderr)
                failed += 1
            else:
                print(f"{outcome.file}: {outcome.headline}\n  {outcome.paths[-1]}", flush=True)
    if failed:
        sys.exit(f"{failed} of {total} files failed" if total > 1 else 1)


@commands.command()
def personalize(
    file: Annotated[Path, Argument(help=RECORDING)],
    out: Annotated[Path, Option(help="The model file to write.")],
    labels: Annotated[
        str | None,
        Option(
            help="An annotator or its file, a time_s,class table, or a review's labels. Default: atr."
        ),
    ] = None,
    minutes: Annotated[
        float | None,
        Option(help="Of labels to learn from; inf for all. Default: 5, or all from `review`."),
    ] = None,
    model: ModelFile = None,
    fs: Rate = None,
    lead: Lead = None,
) -> None:
    """Make a patient's own model from their labelled minutes."""
    check_model_file(out)
    personal = fed_ecg.personalize(file, labels, minutes, model, fs, lead)
    fed_ecg.save_model(personal, out)
    print(f"Wrote {out}, fitted to {personal.trained_on.rpartition('; ')[-1]}")


@commands.command()
def monitor(
    file: Annotated[
        str, Argument(help="A recording to replay, or - for one sample a line on standard input.")
    ] = "-",
    fs: Rate = None,
    model: ModelFile = None,
    lead: Lead = None,
) -> None:
    """Print beats and events as JSON lines, at most 3 seconds after their samples."""
    from fed_ecg.analysis.updates import json_line
    from fed_ecg.recordings.formats import as_recording
    from fed_ecg.recordings.stream import read_stream, replay

    if file != "-":
        recording = as_recording(file, fs, lead)
        chunks, live = replay(recording), fed_ecg.Monitor(recording.fs, len(recording.leads), model)
    elif fs is None:
        raise FedEcgError("standard input has no sampling rate; give --fs, in Hz")
    else:
        stdin = cast(BufferedIOBase, sys.stdin.buffer)
        live = fed_ecg.Monitor(fs, 1, model)
        chunks = read_stream(stdin, lambda text: print(f"warning: {text}", file=sys.stderr), fs)
    for update in live.follow(chunks):
        print(json_line(update), flush=True)


@commands.command()
def export(
    out: Annotated[Path, Option(help="The folder for the files.")], model: ModelFile = None
) -> None:
    """Write the detector and a model's classifier as ONNX, with a description and test vectors."""
    print(*fed_ecg.export(out, model), sep="\n")


def check_model_file(out: Path) -> None:
    """A model may replace an earlier model, and no other file."""
    if out.exists():
        try:
            fed_ecg.load_model(out)
        except FedEcgError:
            raise FedEcgError(
                f"{out} exists and is no model, or a damaged one; move it away, or give --out a"
                " name such as patient.safetensors"
            ) from None
