"""DS2 accuracy against the labelled minutes, and against the size of the federation."""

import logging
from pathlib import Path

import typer
from splits import federate, mean_figures

from fed_ecg.config import load_config
from fed_ecg.recordings.databases import DS1, DS2, mitdb_records
from fed_ecg.reports.tables import table

FIGURES = ["Errors", "S F1", "V F1"]


def main(data: Path | None = None, seeds: int = 2) -> None:
    logging.basicConfig(level=logging.WARNING)
    ds1, ds2 = mitdb_records(DS1, data), mitdb_records(DS2, data)

    def figures(name: str, minutes: int = 5, federations: int = 1) -> list[str]:
        patients = {"train_minutes": minutes, "test_from_minute": 5}
        configs = [load_config(name, seed=seed, patients=patients) for seed in range(seeds)]
        groups = [ds2[first::federations] for first in range(federations)]
        return mean_figures(
            [[federate(c, ds1, group, data)[0] for group in groups] for c in configs]
        )

    by_minutes = [[0, *figures("public") * 2]]
    by_minutes += [[x, *figures("local", x), *figures("default", x)] for x in (1, 2, 5)]
    print(
        table(["X", "`local`: errors", *FIGURES[1:], "`default`: errors", *FIGURES[1:]], by_minutes)
    )

    by_size = [[f"{len(ds2) / n:.3g}", *figures("default", federations=n)] for n in (11, 4, 2)]
    by_size = [["alone", *by_minutes[-1][1:4]], *by_size, [len(ds2), *by_minutes[-1][4:]]]
    print("", table(["Patients in a federation", *FIGURES], by_size), sep="\n")


if __name__ == "__main__":
    typer.run(main)
