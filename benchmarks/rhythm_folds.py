"""Train the packaged model's design four times, each without a quarter of every database.

python benchmarks/rhythm_folds.py --data DATABASES --out FOLDS     # then run rhythms.py
"""

from pathlib import Path
from typing import Annotated

import typer

from fed_ecg import save_model
from fed_ecg.parallel import in_threads
from fed_ecg.training.packaged import read_public_data, train_packaged
from fed_ecg.training.rhythms.pools import merged, pools_of_each, timing_pools

FOLDS = 4


def fold_model(folder: Path, index: int) -> Path:
    """Return the model that has not seen a database's record of this index."""
    return folder / f"fold-{index % FOLDS}.safetensors"


def main(
    out: Annotated[Path, typer.Option(help="Models that are there already are kept.")],
    data: Path | None = None,
    seed: int = 0,
) -> None:
    public = read_public_data(data)
    indexed = [pair for some in public.recordings.values() for pair in enumerate(some)]
    each = pools_of_each([recording for _, recording in indexed], public.supplies, seed)
    timings = timing_pools(public.supplies, seed)

    def train(fold: int) -> None:
        recordings = {
            name: [x for index, x in enumerate(some) if index % FOLDS != fold]
            for name, some in public.recordings.items()
        }
        own = [x for (index, _), x in zip(indexed, each, strict=True) if index % FOLDS != fold]
        save_model(train_packaged(recordings, merged([*own, timings]), seed), fold_model(out, fold))

    in_threads(train, [fold for fold in range(FOLDS) if not fold_model(out, fold).exists()])


if __name__ == "__main__":
    typer.run(main)
