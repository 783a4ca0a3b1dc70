"""Sites alone, federated and pooled, over several seeds."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from fed_ecg.scoring.sites import ERRORS

Run = dict[str, Any]


class Errors(NamedTuple):
    public: float
    sites: dict[str, float]


def compare_sites(
    runs: Mapping[str, Sequence[Run]], alone: str, pooled: str | None, lacking: Mapping[str, str]
) -> dict[str, Any]:
    """Set each other config's errors between those of `alone` and `pooled`, as means over seeds.

    `lacking` names the sites without labels of some rhythm, and the figure that shows its cost.
    """
    if not (federated := [name for name in runs if name not in (alone, pooled)]):
        federated, pooled = list(runs)[-1:], None
    first, rows = runs[alone][0], []
    errors = {name: _mean_errors(seeds) for name, seeds in runs.items()}
    for (kind, measure), (public, by_site) in errors[alone].items():
        means = {
            name: float(np.mean(list(each[kind, measure].sites.values())))
            for name, each in errors.items()
        }
        gap = means[alone] - means[pooled] if pooled else 0
        for name in federated:
            changes = {x: n - by_site[x] for x, n in errors[name][kind, measure].sites.items()}
            worst = max(changes, key=changes.__getitem__)
            rows.append(
                {
                    "kind": kind,
                    "measure": measure,
                    "config": name,
                    "sites": len(by_site),
                    "public": public,
                    "alone": means[alone],
                    "federated": means[name],
                    "pooled": means[pooled] if pooled else None,
                    "gap_closed": 100 * (means[alone] - means[name]) / gap if gap > 0 else None,
                    "worst_site": {
                        "site": worst,
                        "alone": by_site[worst],
                        "change": changes[worst],
                    },
                    "lacking": next(
                        (
                            _lacking(runs[name], runs[alone], kind, site, figure)
                            for site, figure in lacking.items()
                            if site in by_site and len(by_site) > 1
                        ),
                        None,
                    ),
                }
            )
    return {
        "protocol": "sites",
        "synthetic": first["synthetic"],
        "scored_on": "test recordings" if first["tests"] else "held-out labels",
        "against": alone,
        "pooled": pooled,
        "rows": rows,
    }


def _mean_errors(seeds: Sequence[Run]) -> dict[tuple[str, str], Errors]:
    each = list(map(_errors, seeds))
    return {
        key: Errors(
            float(np.mean([run[key].public for run in each])),
            {site: float(np.mean([run[key].sites[site] for run in each])) for site in first.sites},
        )
        for key, first in each[0].items()
    }


def _errors(run: Run) -> dict[tuple[str, str], Errors]:
    """Return the errors by kind of site and measure: on tests, or else on the held-out labels."""
    if run["tests"]:
        return {
            (kind, key): Errors(test["public"][key], {n: x[key] for n, x in test["sites"].items()})
            for kind, test in run["tests"].items()
            for key in ERRORS
            if key in test["public"]
        }
    by_task: dict[str, dict[str, Any]] = {}
    for name, site in run["sites"].items():
        for task, mistakes in site["mistakes"].items():
            by_task.setdefault(task, {})[name] = mistakes
    return {
        ("site", f"held_out_{task}"): Errors(
            float(np.mean([x["public"] for x in sites.values()])),
            {name: x["own"] for name, x in sites.items()},
        )
        for task, sites in by_task.items()
    }


def _lacking(
    seeds: Sequence[Run], alone: Sequence[Run], kind: str, site: str, figure: str
) -> dict[str, Any]:
    def mean(runs: Sequence[Run], is_own: bool) -> float:
        every = (item for run in runs for item in run["tests"][kind]["sites"].items())
        return float(np.mean([x[figure] or 0 for name, x in every if (name == site) == is_own]))

    own = {"own": mean(seeds, True), "own_alone": mean(alone, True)}
    return {"site": site, "figure": figure, **own, "others": mean(seeds, False)}
