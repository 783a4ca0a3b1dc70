"""Patient-wise cross-validation on DS1 and half of svdb, where designs are chosen. No DS2 here.

With no config given, it takes the parts of `default` away one at a time.
"""

import logging
from pathlib import Path
from typing import Annotated, Any

import typer
from splits import development_splits, federate, mean_figures

from fed_ecg.config import load_config
from fed_ecg.reports.tables import table

NO_REMIXES = {"remixes": 0}
PLAIN_MEAN = {"server_rate": 1.0, "server_momentum": 0.0}
ABLATIONS: dict[str, dict[str, Any]] = {
    "`default`": {},
    "no rounds (`local`)": {"rounds": {"limit": 0}},
    "no personal training": {"personal": {"when": "never"}},
    "plain mean on the server": {"rounds": PLAIN_MEAN},
    "plain mean and no personal training": {"rounds": PLAIN_MEAN, "personal": {"when": "never"}},
    "no self-labelling": {"personal": {"self_labelling": False}},
    "no vote of like beats": {"architecture": {"like_beats": 0}},
    "no remixes, so no self-labelling": dict.fromkeys(
        ("pretraining", "rounds", "personal"), NO_REMIXES
    ),
    "nor relative features and leadwise network": {
        **dict.fromkeys(("pretraining", "rounds", "personal"), NO_REMIXES),
        "architecture": {"features": "window", "network": "dense"},
    },
}


def main(
    svdb: Annotated[Path, typer.Option()],
    configs: Annotated[list[str] | None, typer.Argument()] = None,
    data: Path | None = None,
    seeds: int = 2,
) -> None:
    logging.basicConfig(level=logging.WARNING)
    variants = {name: (name, {}) for name in configs or ()} or {
        name: ("default", changes) for name, changes in ABLATIONS.items()
    }
    splits, rows = development_splits(data, svdb), []
    for name, (source, changes) in variants.items():
        runs = [
            [
                federate(load_config(source, seed=seed, **changes), *split, data)[0]
                for split in splits
            ]
            for seed in range(seeds)
        ]
        rows.append(
            [name, *mean_figures([r[1:] for r in runs]), *mean_figures([r[:1] for r in runs])]
        )
        typer.echo(rows[-1], err=True)
    print(table(["Variant", "DS1 errors", "S F1", "V F1", "svdb errors", "S F1", "V F1"], rows))


if __name__ == "__main__":
    typer.run(main)
