"""The ServerApp of a deployment, the public model that it starts from, and its reference."""

import json
from pathlib import Path

import numpy as np
from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fed_ecg.errors import FedEcgError
from fed_ecg.federation.aggregation import flatten
from fed_ecg.federation.deployment.coordinator import Coordinator
from fed_ecg.federation.deployment.folders import ServerFolder
from fed_ecg.federation.deployment.transport import Patience
from fed_ecg.federation.reference import default_reference, reference_of
from fed_ecg.federation.simulation.plan import built_in_records
from fed_ecg.files import write_text
from fed_ecg.model.model import Model, load_model, save_model
from fed_ecg.progress import FLOWER_PREFIX, log, show_progress
from fed_ecg.recordings.annotated import filed
from fed_ecg.recordings.folders import Filed, recordings_in
from fed_ecg.training.pretraining import public_model

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    """What a plain `flwr run` starts."""
    show_progress(FLOWER_PREFIX)
    keys = ("site", "model", "data", "reference")
    path, model, data, reference = (str(context.run_config.get(key, "")) for key in keys)
    with (folder := ServerFolder(path)).claimed():
        coordinator_of(folder, Patience(), model, data, reference).serve(grid)


def coordinator_of(
    folder: ServerFolder,
    patience: Patience,
    model: str | Path | None = None,
    data: str | Path | None = None,
    reference: str | Path | None = None,
) -> Coordinator:
    """Do all that comes before the clients. `reference` is a folder of labelled recordings."""
    config, own = folder.config, recordings_in(Path(reference)) if reference else None
    public, pretrained_on = starting_model(folder, model, data), _pretrained_on(folder)
    if own:
        checked_on = reference_of(config, Path(str(reference)).resolve().name, own, pretrained_on)
    else:
        checked_on = default_reference(config, Path(data) if data else None, pretrained_on)
    if own and not (checked_on and checked_on.recordings):
        raise FedEcgError(
            f"config {config.name} can check no candidate on {reference}; give a config that guards"
            " and recordings with labels that it learns from, or leave out --reference"
        )
    if checked_on:
        log.info(f"Candidates are checked on {checked_on.name}")
    return Coordinator(folder, public, checked_on, patience)


def _pretrained_on(folder: ServerFolder) -> list[Filed]:
    """Return the records that this server pretrained on, if they are still where they were."""
    if not folder.pretrained_on.exists():
        return []
    headers = [Path(path) for path in json.loads(folder.pretrained_on.read_text(encoding="utf-8"))]
    return [filed(x.with_suffix("")) for x in headers] if all(map(Path.exists, headers)) else []


def starting_model(
    folder: ServerFolder, model: str | Path | None, data: str | Path | None
) -> Model:
    """Step a, once: from then on the server's folder keeps S⁰."""
    config = folder.config
    if model or folder.public.exists():
        named = config.pretraining.model_copy(update={"model": str(model or folder.public)})
        public = public_model(config.model_copy(update={"pretraining": named}), [])
    else:
        records, _ = built_in_records(config, Path(data) if data else None, with_patients=False)
        public = public_model(config, records)
        write_text(folder.pretrained_on, json.dumps([str(x.path.resolve()) for x in records]))
    if not folder.public.exists():
        save_model(public, folder.public)
    elif not np.array_equal(flatten(public.weights), flatten(load_model(folder.public).weights)):
        raise FedEcgError(f"{folder.path} began with another public model; leave out --model")
    return public
