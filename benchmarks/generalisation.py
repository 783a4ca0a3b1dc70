"""Results on the half of svdb that no choice was made on, as members and as newcomers."""

import logging
from pathlib import Path
from typing import Annotated

import typer
from splits import federate, mean_figures, svdb_halves

from fed_ecg.config import load_config
from fed_ecg.recordings.databases import DS1, mitdb_records
from fed_ecg.reports.tables import comparison_table, table
from fed_ecg.scoring.comparison import compare_runs


def main(svdb: Annotated[Path, typer.Option()], data: Path | None = None, seeds: int = 5) -> None:
    logging.basicConfig(level=logging.WARNING)
    ds1, (development, held_out) = mitdb_records(DS1, data), svdb_halves(svdb)

    members = {
        name: [
            federate(load_config(name, seed=seed), ds1, held_out, data)[0] for seed in range(seeds)
        ]
        for name in ("public", "local", "pooled", "default")
    }
    print(comparison_table({"seeds": range(seeds), **compare_runs(members, "local")}), end="\n\n")

    others = [federate(load_config(seed=seed), ds1, development, data) for seed in range(seeds)]
    newcomers = {
        "public": members["public"],
        "shared": [
            federate(load_config("public"), shared, held_out, data)[0] for _, shared in others
        ],
    }
    print(
        comparison_table({"seeds": range(seeds), **compare_runs(newcomers, "public")}), end="\n\n"
    )

    both = [[a, b] for a, (b, _) in zip(members["default"], others, strict=True)]
    print(table(["Patients", "Errors", "S F1", "V F1"], [["both halves", *mean_figures(both)]]))


if __name__ == "__main__":
    typer.run(main)
