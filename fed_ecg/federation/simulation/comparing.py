"""Several federations on the same clients, and how their errors compare."""

import json
import re
import shutil
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from fed_ecg.config import Config, load_config
from fed_ecg.errors import FedEcgError
from fed_ecg.federation.simulation.checks import check_plan
from fed_ecg.federation.simulation.dealing import LACKING
from fed_ecg.federation.simulation.plan import Choices, Plan, make_plan, unused_folder
from fed_ecg.federation.simulation.runs import carry_out
from fed_ecg.files import write_text
from fed_ecg.progress import log, quietly
from fed_ecg.scoring.comparison import compare_runs
from fed_ecg.scoring.site_comparison import compare_sites

ALL_CONFIGS = ("public", "local", "fedavg", "pooled", "patent", "default")
SITE_CONFIGS = ("sites", "sites-local", "sites-pooled")
OUR_FILES = re.compile(r".+-seed\d+|comparison\.json")


def compare(
    configs: Sequence[str | Path] | None = None,
    seeds: Sequence[int] = range(5),
    data: str | Path | None = None,
    clients: str | Path | None = None,
    against: str | None = None,
    out: str | Path | None = None,
    sites: str | Path | None = None,
    test: str | Path | None = None,
) -> dict[str, Any]:
    """Run each config with each seed, and compare their errors on the same labels.

    Parameters
    ----------
    configs : sequence of str or path, optional
        Names or TOML files. By default the four baselines, `patent` and `default`, or with `sites`
        the three configs for sites.
    seeds : sequence of int
        The seeds that each config runs with.
    data, clients, sites, test : path, optional
        As `run` takes them.
    against : str, optional
        The name of the config that changes are counted from. By default `local`, or for sites the
        config without rounds, or else the first.
    out : path, optional
        The folder for the results, by default a new one under `runs/`. Of an earlier comparison
        there, finished runs are kept and unfinished ones are made again.

    Returns
    -------
    dict
        What `comparison.json` holds. For each of the `configs`, its `errors` and its F1 in per cent
        for `S`, `V` and `F` each have a `mean` over the seeds, a `change` from `against`, and the
        95 % `interval` of that change, from 2,000 resamples of the patients. For sites it holds
        `rows` instead, one for each kind of site and of error.

    Raises
    ------
    FedEcgError
        As `run` does, and if a config or seed is repeated, the configs differ in their clients,
        their protocol or what they score, or a run in `out` had other settings or recordings.
    """
    configs = configs or (SITE_CONFIGS if sites else ALL_CONFIGS)
    loaded = [load_config(config) for config in configs]
    names = [config.name for config in loaded]
    _check_choices(loaded, seeds, against)
    choices = Choices.of("", None, data=data, clients=clients, sites=sites, test=test, out=out)
    folder = _folder(choices.out)
    plans = [make_plan(replace(choices, config=config, out=None)) for config in configs]
    _check_same_labels(plans)

    seeded = [
        replace(plan, config=load_config(config, seed=seed), out=folder / f"{name}-seed{seed}")
        for seed in seeds
        for name, config, plan in zip(names, configs, plans, strict=True)
    ]
    runs: dict[str, list[dict[str, Any]]] = {name: [] for name in names}
    for plan, earlier in zip(seeded, list(map(_finished, seeded)), strict=True):
        runs[plan.config.name].append(earlier or _run(plan))
    if plans[0].has_patients:
        figures = compare_runs(runs, against or ("local" if "local" in names else names[0]))
    else:
        alone = against or next((x.name for x in loaded if not x.rounds.limit), names[0])
        pooled = next((x.name for x in loaded if x.rounds.share == "beats"), None)
        figures = compare_sites(runs, alone, pooled, {} if plans[0].private else LACKING)
    comparison = {"format_version": 1, "seeds": list(seeds), **figures}
    write_text(folder / "comparison.json", json.dumps(comparison, indent=1))
    log.info(f"The runs are in {folder}")
    return comparison


def _check_choices(configs: Sequence[Config], seeds: Sequence[int], against: str | None) -> None:
    names = [config.name for config in configs]
    if len(set(names)) < len(names) or not seeds or len(set(seeds)) < len(seeds):
        raise FedEcgError("give each config and each seed once, and configs different names")
    if against and against not in names:
        raise FedEcgError(f"--against {against} is not one of {', '.join(names)}")
    if len({config.synthetic for config in configs}) > 1:
        raise FedEcgError("these configs have different patients: only some are synthetic")
    if len({config.patients.protocol for config in configs}) > 1:
        raise FedEcgError(
            "a review's answers and labelled minutes are different protocols, which one table"
            " must not mix; compare the configs that set patients.questions among themselves"
        )


def _check_same_labels(plans: Sequence[Plan]) -> None:
    first, *others = plans
    spans = [check_plan(plan).spans if plan.has_patients else {} for plan in plans]
    for plan, own in zip(others, spans[1:], strict=True):
        if plan.inputs != first.inputs:
            remedy = "[sites] section" if plan.tests != first.tests else "patients.count"
        elif own != spans[0]:
            remedy = "patients.test_from_minute or test_minutes"
        else:
            continue
        raise FedEcgError(
            f"{first.config.name} and {plan.config.name} would score different beats, so"
            f" their errors don't compare; give both the same {remedy}"
        )
    if not (first.has_patients or first.tests):
        learnt = {bool(plan.config.rhythms) for plan in plans}
        if len(learnt) > 1 or not all(plan.config.guards for plan in plans):
            raise FedEcgError(
                "these configs don't hold out the same labels at the sites, so nothing compares"
                " them; give test recordings with --test"
            )


def _folder(chosen: Path | None) -> Path:
    """Return a new folder, or that of an earlier comparison."""
    if chosen and chosen.is_dir() and all(OUR_FILES.fullmatch(x.name) for x in chosen.iterdir()):
        return chosen.resolve()
    return unused_folder(chosen, "compare")


def _finished(plan: Plan) -> dict[str, Any] | None:
    """Return the metrics of the same run, if its folder has them."""
    if not (plan.out / "metrics.json").is_file():
        return None
    metrics = json.loads((plan.out / "metrics.json").read_text(encoding="utf-8"))
    config = load_config(plan.out / "config.toml", patients={"count": plan.config.patients.count})
    if (
        config != plan.config
        or metrics.get("inputs") != plan.inputs
        or metrics["patients_left_out"]
    ):
        raise FedEcgError(
            f"{plan.out} was run with other settings or recordings; delete it, or choose another"
            " --out"
        )
    return metrics


def _run(plan: Plan) -> dict[str, Any]:
    if (plan.out / "models").is_dir():  # a run began there, and did not finish
        shutil.rmtree(plan.out)
    unused_folder(plan.out, plan.config.name)
    with quietly():
        metrics = carry_out(plan)
    outcome = f"{metrics['errors']:,} errors" if plan.has_patients else "done"
    log.info(f"{plan.config.name}, seed {plan.config.seed}: {outcome} in {metrics['seconds']} s")
    return metrics
