"""Step a: where the public model S⁰ comes from."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from fed_ecg.config import Config
from fed_ecg.errors import FedEcgError
from fed_ecg.model.model import Model, load_model
from fed_ecg.progress import log
from fed_ecg.recordings.annotated import read_annotated
from fed_ecg.training.examples import Patient
from fed_ecg.training.stages import pretrain


def public_model(config: Config, records: Sequence[Path]) -> Model:
    """Pretrain S⁰ on annotated records, or load the model that the config names."""
    if config.pretraining.model:
        model = load_model(Path(config.pretraining.model))
        if model.architecture != config.architecture:
            raise FedEcgError(
                f"{config.pretraining.model} needs the architecture {model.architecture}"
            )
        return replace(model, personal=config.personal)
    kind = "synthetic" if config.synthetic else "public"
    log.info(f"Pretraining on {len(records)} {kind} records")
    patients = [
        Patient(record.recording, record.beats, config.architecture.features)
        for record in map(read_annotated, records)
    ]
    return pretrain(patients, config, f"{kind} records {', '.join(path.name for path in records)}")
