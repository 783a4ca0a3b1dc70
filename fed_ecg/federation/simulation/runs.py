"""Running one federation, or its pretraining alone."""

import json
from collections.abc import Sequence
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import TYPE_CHECKING, Any, Literal

from fed_ecg.config import load_config
from fed_ecg.errors import FedEcgError
from fed_ecg.federation.simulation.checks import teaches, what_teaches
from fed_ecg.federation.simulation.plan import PLAN, Choices, Plan, built_in_records, make_plan
from fed_ecg.files import write_text
from fed_ecg.progress import log
from fed_ecg.recordings.folders import recordings_in

if TYPE_CHECKING:
    from fed_ecg.model.model import Model


def run(
    config: str | Path = "default",
    data: str | Path | None = None,
    clients: str | Path | None = None,
    engine: Literal["local", "ray"] = "local",
    seed: int | None = None,
    out: str | Path | None = None,
    sites: str | Path | None = None,
    test: str | Path | None = None,
) -> dict[str, Any]:
    """Pretrain a public model, federate the clients in simulation, and score their models.

    Parameters
    ----------
    config : str or path
        The name of a built-in config, or a TOML file.
    data : path, optional
        The folder of the MIT-BIH Arrhythmia Database, or a folder of databases. By default
        FED_ECG_DATA, or else a cached download from PhysioNet.
    clients : path, optional
        A folder in which each recording and each subfolder is a client, in place of DS2. Only a
        recording with beat labels to its end is scored.
    engine : {"local", "ray"}
        This process, or Flower's simulation on Ray. On one machine both write the same models.
    seed : int, optional
        Replaces the config's seed.
    out : path, optional
        A new or empty folder for the results, by default one under `runs/`.
    sites : path, optional
        A folder in which each subfolder is a client, with labels of any kind. Without it, a config
        with a `[sites]` section deals the public databases out to sites.
    test : path, optional
        A folder of other patients' labelled recordings, on which the models of `sites` are scored.

    Returns
    -------
    dict
        What `metrics.json` holds: the count of `errors`; `se`, `ppv` and `f1` in per cent under
        each of `QRS`, `N`, `S`, `V` and `F`; the same for the `public` model and each of the
        `patients`; and the `rounds`. `out` also gets the models, annotations and `report.html`.
        Sites have no such figures, but their mistakes on held-out labels under `sites`, and
        their figures on test recordings under `tests`. `verdict` is the guard's.

    Raises
    ------
    FedEcgError
        If the config or a record can't be used, a model would be scored on a signal that it has
        learnt from, `out` is not empty, or a client fails.

    Notes
    -----
    The `patent` config runs steps a to g of patent CN113095238B as we read it: the text gives no
    values, and our copy no formula for the aggregate. `default` departs from it in the features,
    the network, synthetic training beats and server momentum, and trains each head after the
    rounds. docs/method.md lists both. Scores follow ANSI/AAMI EC57, with escape beats as N.
    """
    choices = Choices.of(config, seed, data=data, clients=clients, sites=sites, test=test, out=out)
    return carry_out(make_plan(choices), engine)


def carry_out(plan: Plan, engine: str = "local") -> dict[str, Any]:
    if engine == "ray":
        from fed_ecg.federation.simulation.ray_engine import run_on_ray as start
    elif engine == "local":
        from fed_ecg.federation.simulation.local_engine import run_locally as start
    else:
        raise FedEcgError(f"there is no engine {engine!r}; choose local or ray")
    with TemporaryDirectory() as folder:
        write_text(file := Path(folder, "plan.json"), PLAN.dump_json(plan).decode())
        start(plan, file)
    return json.loads((plan.out / "metrics.json").read_text(encoding="utf-8"))


def pretrain(
    config: str | Path = "default",
    data: str | Path | None = None,
    also: Sequence[str | Path] = (),
    seed: int | None = None,
) -> Model:
    """Train a public model, for a server to start from or for `analyze`.

    Parameters
    ----------
    config : str or path
        The name of a built-in config, or a TOML file.
    data : path, optional
        The folder of the MIT-BIH Arrhythmia Database. By default FED_ECG_DATA, or else a cached
        download from PhysioNet.
    also : sequence of path
        Folders of labelled recordings to learn from, beside DS1. Labels of rhythm teach only under
        a config with `[rhythms]`. The model counts these recordings, and names none.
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
    extra = []
    for folder in also:
        files = recordings_in(Path(folder).resolve())
        useful = [file for file in files if teaches(file.open()[1], settings)]
        idle = f"{len(files) - len(useful):,} of the {len(files):,} recordings in {folder}"
        if len(useful) < len(files):
            log.warning(f"No label to learn from in {idle}.{what_teaches(settings)}")
        extra += useful
    public, _ = built_in_records(settings, Path(data) if data else None, with_patients=False)
    return public_model(settings, public, extra)
