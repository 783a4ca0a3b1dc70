"""What a federation of reviewed patients does to patients who took no part in it.

python benchmarks/outsiders.py --data MITDB --svdb SVDB [--seeds 3] [--unguarded] [--development]

Members answer 50 questions each, under `review`. Outsiders have no labels, and are scored at the
reference beats. The guard's settings were chosen with --development, on half of svdb.
"""

import logging
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Annotated, NamedTuple

import numpy as np
import typer
from splits import federate, svdb_halves

import fed_ecg
from fed_ecg.config import load_config
from fed_ecg.model.model import Model
from fed_ecg.recordings.annotated import filed
from fed_ecg.recordings.databases import DS1, DS2, mitdb_records
from fed_ecg.reports.tables import table
from fed_ecg.training.pretraining import public_model

SIZES = (3, 3, 5, 10)  # of the federations that each seed draws
HARMFUL = ("213", "222", "233")  # without the guard


class Trial(NamedTuple):
    name: str
    start: Model
    members: Sequence[Path]
    outsiders: Sequence[Path]


def drawn(name: str, start: Model, patients: Sequence[Path], seed: int) -> Iterator[Trial]:
    rng = np.random.default_rng(seed)
    for size in SIZES:
        order = [patients[index] for index in rng.permutation(len(patients))]
        yield Trial(f"{name}, {size} at random", start, order[:size], order[size:])


def trials(data: Path | None, svdb: Path, seed: int, development: bool) -> Iterator[Trial]:
    """The packaged model has learnt from svdb, so there the start is DS1's model."""
    chosen_on, held_out = svdb_halves(svdb)
    ds1 = public_model(load_config(seed=seed), list(map(filed, mitdb_records(DS1, data))))
    if development:
        yield from drawn("svdb", ds1, chosen_on, seed)
        return
    ds2, packaged = mitdb_records(DS2, data), fed_ecg.load_model()
    three, rest = ([x for x in ds2 if (x.name in HARMFUL) == side] for side in (True, False))
    yield Trial(f"DS2, {', '.join(HARMFUL)}", packaged, three, rest)
    yield from drawn("DS2", packaged, ds2, seed)
    yield Trial(f"svdb, {len(chosen_on)}", ds1, chosen_on, held_out)


def main(
    svdb: Annotated[Path, typer.Option()],
    data: Path | None = None,
    seeds: int = 3,
    unguarded: bool = False,
    development: bool = False,
) -> None:
    logging.basicConfig(level=logging.WARNING)
    errors: dict[str, list[list[int]]] = {}
    for seed in range(seeds):
        config = load_config("review", seed=seed, guard={"enabled": not unguarded})
        for name, start, members, outsiders in trials(data, svdb, seed, development):
            metrics, shared = federate(config, start, members, data)
            scored = (federate(load_config("public"), x, outsiders, data) for x in (start, shared))
            errors.setdefault(name, []).append([each["errors"] for each, _ in scored])
            typer.echo(f"{name}: {errors[name][-1]}. {metrics['verdict']['reason']}", err=True)
    rows = []
    for name, pairs in errors.items():
        before, after = np.transpose(pairs)
        changes = after.sum() / before.sum() - 1, (after / before).max() - 1
        means = (f"{each.mean():,.0f}" for each in (before, after))
        rows.append([name, str(len(pairs)), *means, *(f"{100 * x:+.1f} %" for x in changes)])
    print(table(["Members", "Runs", "Start", "Shared", "Change", "Worst change"], rows))


if __name__ == "__main__":
    typer.run(main)
