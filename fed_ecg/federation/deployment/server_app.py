"""The ServerApp of a deployment, and the public model that it starts from."""

from pathlib import Path

import numpy as np
from flwr.app import Context
from flwr.serverapp import Grid, ServerApp

from fed_ecg.errors import FedEcgError
from fed_ecg.federation.aggregation import flatten
from fed_ecg.federation.deployment.folders import ServerFolder
from fed_ecg.federation.deployment.transport import Patience, SecureTransport
from fed_ecg.federation.simulation.plan import built_in_records
from fed_ecg.model.model import Model, load_model, save_model
from fed_ecg.progress import FLOWER_PREFIX, show_progress
from fed_ecg.training.pretraining import public_model

app = ServerApp()


@app.main()
def main(grid: Grid, context: Context) -> None:
    """What a plain `flwr run` starts."""
    show_progress(FLOWER_PREFIX)
    path, model, data = (str(context.run_config[key]) for key in ("site", "model", "data"))
    with (folder := ServerFolder(path)).claimed():
        SecureTransport(folder, starting_model(folder, model, data), Patience()).serve(grid)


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
    if not folder.public.exists():
        save_model(public, folder.public)
    elif not np.array_equal(flatten(public.weights), flatten(load_model(folder.public).weights)):
        raise FedEcgError(f"{folder.path} began with another public model; leave out --model")
    return public
