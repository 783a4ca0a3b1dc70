"""Running one federation, its pretraining alone, or several federations to compare."""

import json
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal

from fed_ecg.config import load_config
from fed_ecg.errors import FedEcgError
from fed_ecg.federation.simulation.plan import (
    Choices,
    Plan,
    built_in_records,
    make_plan,
    unused_folder,
)
from fed_ecg.files import write_text
from fed_ecg.progress import log, quietly
from fed_ecg.recordings.annotated import filed
from fed_ecg.recordings.databases import folder_records
from fed_ecg.scoring.comparison import compare_runs

if TYPE_CHECKING:
    from fed_ecg.model.model import Model

ALL_CONFIGS = ("public", "local", "fedavg", "pooled", "patent", "default")


def run(
    config: str | Path = "default",
    data: str | Path | None = None,
    clients: str | Path | None = None,
    engine: Literal["local", "ray"] = "local",
    seed: int | None = None,
    out: str | Path | None = None,
) -> dict[str, Any]:
    """Pretrain a public model, federate the clients in simulation, and score their beats.

    Parameters
    ----------
    config : str or path
        The name of a built-in config, or a TOML file.
    data : path, optional
        The folder of the MIT-BIH Arrhythmia Database. By default FED_ECG_DATA, or else a cached
        download from PhysioNet.
    clients : path, optional
        A folder of annotated WFDB records, one for each client, in place of DS2.
    engine : {"local", "ray"}
        This process, or Flower's simulation on Ray. On one machine both write the same models.
    seed : int, optional
        Replaces the config's seed.
    out : path, optional
        A new or empty folder for the results, by default one under `runs/`.

    Returns
    -------
    dict
        What `metrics.json` holds: the count of `errors`; `se`, `ppv` and `f1` in per cent under
        each of `QRS`, `N`, `S`, `V` and `F`; the same for the `public` model and each of the
        `patients`; and the `rounds`. `out` also gets the models, annotations and `report.html`.

    Raises
    ------
    FedEcgError
        If the config or a record can't be used, the public model has learnt from one of the
        patients, `out` is not empty, or a client fails.

    Notes
    -----
    The `patent` config runs steps a to g of patent CN113095238B as we read it: the text gives no
    values, and our copy no formula for the aggregate. `default` departs from it in the features,
    the network, synthetic training beats and server momentum, and trains each head after the
    rounds. docs/method.md lists both. Scores follow ANSI/AAMI EC57, with escape beats as N.
    """
    data, clients, out = (Path(path) if path else None for path in (data, clients, out))
    plan = make_plan(Choices(config, data, clients, seed, out))
    if engine == "ray":
        from fed_ecg.federation.simulation.ray_engine import run_on_ray as start
    elif engine == "local":
        from fed_ecg.federation.simulation.local_engine import run_locally as start
    else:
        raise FedEcgError(f"there is no engine {engine!r}; choose local or ray")
    with TemporaryDirectory() as folder:  # the engine gets the config as it was resolved here
        write_text(resolved := Path(folder, "config.toml"), plan.config.to_toml())
        start(Choices(resolved, data, clients, out=plan.out), len(plan.patients))
    return json.loads((plan.out / "metrics.json").read_text(encoding="utf-8"))


def pretrain(
    config: str | Path = "default",
    data: str | Path | None = None,
    also: Sequence[str | Path] = (),
    seed: int | None = None,
) -> "Model":
    """Train a public model, for a server to start from or for `analyze`.

    Parameters
    ----------
    config : str or path
        The name of a built-in config, or a TOML file.
    data : path, optional
        The folder of the MIT-BIH Arrhythmia Database. By default FED_ECG_DATA, or else a cached
        download from PhysioNet.
    also : sequence of path
        Folders of annotated WFDB records to learn from, beside DS1.
    seed : int, optional
        Replaces the config's seed.

    Returns
    -------
    Model
        The model, with the config's schedule for `personalize`. Write it with `save_model`.

    Raises
    ------
    FedEcgError
        If the config or a record can't be used, or the config would train nothing.

    Notes
    -----
    This is step a of patent CN113095238B. Unlike the patent, `default` trains mostly on remixes of
    the real beats, and with plain cross-entropy in place of the focal loss. The weights are
    cached, so the same records, config and seed are trained on once.
    """
    from fed_ecg.training.pretraining import public_model

    settings = load_config(config, **({} if seed is None else {"seed": seed}))
    if settings.pretraining.model:
        raise FedEcgError(
            f"config {config} sets pretraining.model, which takes the place of pretraining, so"
            " nothing would be trained; remove that setting"
        )
    if not settings.pretraining.trains:
        raise FedEcgError(
            f"with config {config} nothing would be trained; set pretraining.steps or epochs"
        )
    extra = [filed(record) for folder in also for record in folder_records(Path(folder))]
    public, _ = built_in_records(settings, Path(data) if data else None, with_patients=False)
    return public_model(settings, public + extra)


def compare(
    configs: Sequence[str | Path] | None = None,
    seeds: Sequence[int] = range(5),
    data: str | Path | None = None,
    clients: str | Path | None = None,
    against: str | None = None,
    out: str | Path | None = None,
) -> dict[str, Any]:
    """Run each config with each seed, and compare their errors on the same beats.

    Parameters
    ----------
    configs : sequence of str or path, optional
        Names or TOML files. By default the four baselines, `patent` and `default`.
    seeds : sequence of int
        The seeds that each config runs with.
    data : path, optional
        The folder of the MIT-BIH Arrhythmia Database. By default FED_ECG_DATA, or else a cached
        download from PhysioNet.
    clients : path, optional
        A folder of annotated WFDB records, one for each client, in place of DS2.
    against : str, optional
        The name of the config that changes are counted from: by default `local`, or else the first.
    out : path, optional
        A new or empty folder for the results, by default one under `runs/`.

    Returns
    -------
    dict
        What `comparison.json` holds. For each of the `configs`, its `errors` and its F1 in per cent
        for `S`, `V` and `F` each have a `mean` over the seeds, a `change` from `against`, and the
        95 % `interval` of that change, from 2,000 resamples of the patients.

    Raises
    ------
    FedEcgError
        As `run` does, and if a config or seed is repeated, or the configs differ in their patients,
        their protocol or the beats that they score.
    """
    configs = configs or ALL_CONFIGS
    loaded = [load_config(config) for config in configs]
    names = [config.name for config in loaded]
    against = against or ("local" if "local" in names else names[0])
    if len(set(names)) < len(names) or not seeds or len(set(seeds)) < len(seeds):
        raise FedEcgError("give each config and each seed once, and configs different names")
    if against not in names:
        raise FedEcgError(f"--against {against} is not one of {', '.join(names)}")
    if len({config.synthetic for config in loaded}) > 1:
        raise FedEcgError("these configs have different patients: only some are synthetic")
    if len({config.patients.protocol for config in loaded}) > 1:
        raise FedEcgError(
            "a review's answers and labelled minutes are different protocols, which one table"
            " must not mix; compare the configs that set patients.questions among themselves"
        )
    folder = unused_folder(Path(out) if out else None, "compare")
    data, clients = (Path(path) if path else None for path in (data, clients))
    _check_same_beats([make_plan(Choices(each, data, clients, out=folder)) for each in configs])
    runs: dict[str, list[dict[str, Any]]] = {name: [] for name in names}
    for seed in seeds:
        for name, config in zip(names, configs, strict=True):
            with quietly():
                metrics = run(config, data, clients, seed=seed, out=folder / f"{name}-seed{seed}")
            runs[name].append(metrics)
            log.info(f"{name}, seed {seed}: {metrics['errors']:,} errors in {metrics['seconds']} s")
    comparison = {"format_version": 1, "seeds": list(seeds), **compare_runs(runs, against)}
    write_text(folder / "comparison.json", json.dumps(comparison, indent=1))
    log.info(f"The runs are in {folder}")
    return comparison


def _check_same_beats(plans: Sequence[Plan]) -> None:
    first, *others = (plan.check_records() for plan in plans)
    for plan, spans in zip(plans[1:], others, strict=True):
        if spans != first:
            remedy = (
                "patients.test_from_minute or test_minutes"
                if spans.keys() == first.keys()
                else "patients.count"
            )
            raise FedEcgError(
                f"{plans[0].config.name} and {plan.config.name} would score different beats, so"
                f" their errors don't compare; give both the same {remedy}"
            )
