"""Several configs over several seeds, against one of them, with a bootstrap over patients."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from fed_ecg.errors import FedEcgError
from fed_ecg.recordings.recording import CLASSES, F, Floats, Integers, S, V
from fed_ecg.scoring.ec57 import class_counts, errors

RESAMPLES = 2000


def compare_runs(runs: Mapping[str, Sequence[dict[str, Any]]], against: str) -> dict[str, Any]:
    """Summarise the metrics of each config's seeds. Every run must have the same patients."""
    patients = list(runs[against][0]["patients"])
    if odd := [name for name, seeds in runs.items() if list(seeds[0]["patients"]) != patients]:
        raise FedEcgError(f"{odd[0]} has other patients than {against}, so they can't be compared")
    matrices = {  # seed, patient, row, column
        name: np.array([[run["patients"][p]["confusion"] for p in patients] for run in seeds])
        for name, seeds in runs.items()
    }
    even = np.full(len(patients), 1 / len(patients))
    resamples = np.random.default_rng(0).multinomial(len(patients), even, RESAMPLES)
    weights = np.vstack([np.ones(len(patients), int), resamples])  # the cohort as it is comes first
    reference = _measures(matrices[against], weights)

    rows = {}
    for name, seeds in runs.items():
        measures = _measures(matrices[name], weights)
        by_patient = errors(matrices[name]).mean(axis=0) - errors(matrices[against]).mean(axis=0)
        rows[name] = {
            **{key: _estimate(values, reference[key]) for key, values in measures.items()},
            "errors_by_seed": [run["errors"] for run in seeds],
            "S_without_largest": float(np.mean([r["S_without_largest"]["f1"] or 0 for r in seeds])),
            "calibration_error": float(np.mean([run["calibration_error"] for run in seeds])),
            "worst_patient": {"record": patients[by_patient.argmax()], "change": by_patient.max()},
        }
    synthetic = any(run["synthetic"] for seeds in runs.values() for run in seeds)
    cohort = {"patients": len(patients), "synthetic": synthetic}
    protocol = runs[against][0].get("protocol")
    return {"against": against, "protocol": protocol, **cohort, "configs": rows}


def _measures(matrices: Integers, weights: Integers) -> dict[str, Floats]:
    """Return the errors and F1 scores of each resampled cohort, as means over the seeds."""
    cohorts = np.einsum("bp,spij->sbij", weights, matrices)
    measures = {"errors": errors(cohorts).mean(axis=0)}
    for index in (S, V, F):
        hits, present, called = class_counts(cohorts, index)
        measures[CLASSES[index]] = (200 * hits / np.maximum(present + called, 1)).mean(axis=0)
    return measures


def _estimate(values: Floats, reference: Floats) -> dict[str, Any]:
    change = values - reference
    interval = np.percentile(change[1:], [2.5, 97.5]).tolist()
    return {"mean": float(values[0]), "change": float(change[0]), "interval": interval}
