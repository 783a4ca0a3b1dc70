"""Measure what differential privacy costs in accuracy, in the simulation, which adds the same noise.

python benchmarks/deployment_privacy.py --data MITDB [--clients FOLDER] [--model FILE] [--seeds 3]

Every patient is in every sum, and `privacy.min_clients` is their number: the best case.
"""

from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import Annotated, Any

import tomli_w
import typer

import fed_ecg
from fed_ecg.config import Privacy
from fed_ecg.files import write_text
from fed_ecg.progress import quietly
from fed_ecg.recordings.databases import DS2


def main(
    data: Annotated[Path, typer.Option(help="The MIT-BIH folder.")],
    clients: Annotated[Path | None, typer.Option(help="Patients in place of DS2.")] = None,
    model: Annotated[Path | None, typer.Option(help="Default: pretrain on DS1.")] = None,
    patients: int = len(DS2),
    seeds: int = 3,
    epsilon: Annotated[list[float] | None, typer.Option(help="Default: 1, 8 and 64.")] = None,
    clip: Annotated[list[float] | None, typer.Option(help="Default: the config's.")] = None,
) -> None:
    rows: dict[str, dict[str, Any]] = {
        "secure sums alone": {},
        **{
            f"ε = {each:g}, clip {length:g}": {
                "privacy": {"epsilon": each, "clip": length, "min_clients": patients}
            }
            for length in clip or [Privacy().clip]
            for each in epsilon or [64.0, 8.0, 1.0]
        },
        "no federation (`local`)": {"extends": "local"},
    }
    common = {"patients": {"count": patients}}
    common |= {"pretraining": {"model": str(model.resolve())}} if model else {}
    print("| Privacy | Errors | Range over seeds | S F1 | V F1 |\n|---|--:|--:|--:|--:|")
    for title, settings in rows.items():
        with TemporaryDirectory() as folder, quietly():
            write_text(config := Path(folder, "private.toml"), tomli_w.dumps(common | settings))
            runs = [
                fed_ecg.run(config, data, clients, seed=seed, out=Path(folder, str(seed)))
                for seed in range(seeds)
            ]
        errors = [run["errors"] for run in runs]
        scores = " | ".join(f"{mean(run[kind]['f1'] or 0 for run in runs):.1f}" for kind in "SV")
        spread = f"{min(errors):,}–{max(errors):,}"
        print(f"| {title} | {mean(errors):,.0f} | {spread} | {scores} |", flush=True)


if __name__ == "__main__":
    typer.run(main)
