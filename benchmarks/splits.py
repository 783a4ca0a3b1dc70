"""The patient-wise splits that the benchmarks share, and runs on any part of them."""

from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

import numpy as np

import fed_ecg
from fed_ecg.config import Config
from fed_ecg.model.model import Model
from fed_ecg.recordings.annotated import filed
from fed_ecg.recordings.databases import DS1, folder_records, mitdb_records
from fed_ecg.scoring.ec57 import figures
from fed_ecg.training.pretraining import public_model

# Each half of DS1 gets some of its few patients with many S beats.
DS1_HALF = ("101", "106", "108", "112", "114", "116", "118", "201", "205", "208", "220")


def svdb_halves(svdb: Path) -> tuple[list[Path], list[Path]]:
    """Return the records that settings are chosen on, and those kept for reporting."""
    records = folder_records(svdb)
    return records[::2], records[1::2]


def development_splits(data: Path | None, svdb: Path) -> list[tuple[list[Path], list[Path]]]:
    """Return (public records, patients) three times: half of svdb, then each half of DS1."""
    ds1 = mitdb_records(DS1, data)
    first, second = ([r for r in ds1 if (r.name in DS1_HALF) == side] for side in (True, False))
    return [(ds1, svdb_halves(svdb)[0]), (first, second), (second, first)]


def federate(
    config: Config, public: Model | Sequence[Path], patients: Sequence[Path], data: Path | None
) -> tuple[dict[str, Any], Model]:
    """Run `fed-ecg run` on these patients. Return its metrics and its shared model.

    The guard's reference is DS1 in `data`, less the patients.
    """
    with TemporaryDirectory() as name:
        folder = Path(name)
        for path in (
            path for record in patients for path in record.parent.glob(f"{record.name}.*")
        ):
            (folder / path.name).symlink_to(path)
        start = folder / "start.safetensors"
        fed_ecg.save_model(
            public if isinstance(public, Model) else public_model(config, list(map(filed, public))),
            start,
        )
        pretraining = config.pretraining.model_copy(update={"model": str(start)})
        (folder / "run.toml").write_text(
            config.model_copy(update={"pretraining": pretraining}).to_toml()
        )
        metrics = fed_ecg.run(folder / "run.toml", data, clients=folder, out=folder / "out")
        return metrics, fed_ecg.load_model(folder / "out/models/shared.safetensors")


def mean_figures(seeds: Sequence[Sequence[dict[str, Any]]]) -> list[str]:
    """Return errors, S F1 and V F1 over each seed's runs together, as means over the seeds."""
    totals = [figures(np.sum([run["confusion"] for run in runs], axis=0)) for runs in seeds]
    errors, s, v = np.mean([[t["errors"], t["S"]["f1"], t["V"]["f1"]] for t in totals], axis=0)
    return [f"{errors:,.0f}", f"{s:.1f}", f"{v:.1f}"]
