"""The ClientApp of a simulation: each message restores a node's Client, uses it and stores it."""

from dataclasses import replace
from functools import lru_cache
from pathlib import Path

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Context, Error, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp
from flwr.clientapp.typing import ClientAppCallable

from fed_ecg.config import Config
from fed_ecg.errors import FedEcgError
from fed_ecg.federation.client import Client
from fed_ecg.federation.records import pack, unpack
from fed_ecg.federation.simulation.evaluation import evaluate_patient
from fed_ecg.model.model import Model
from fed_ecg.recordings.annotated import read_annotated
from fed_ecg.recordings.saved_labels import SavedLabels
from fed_ecg.training.examples import UNLABELLED, Patient


def explain_failures(message: Message, context: Context, handle: ClientAppCallable) -> Message:
    try:
        return handle(message, context)
    except (FedEcgError, OSError) as error:
        return Message(Error(0, str(error)), reply_to=message)


app = ClientApp(mods=[explain_failures])


@app.query("size")
def size(message: Message, context: Context) -> Message:
    nodes = ConfigRecord({"nodes": context.node_config["num-partitions"]})
    return Message(RecordDict({"size": nodes}), reply_to=message)


@app.query("prepare")
def prepare(message: Message, context: Context) -> Message:
    """Make the features ahead of time. They wait in the cache."""
    config = Config.model_validate_json(str(message.content["settings"]["config"]))
    if not config.patients.questions:
        _ = _patient(
            context.run_id, str(message.content["assignment"]["record"]), config, None
        ).features
    return Message(RecordDict(), reply_to=message)


@app.query("enrol")
def enrol(message: Message, context: Context) -> Message:
    """Step b: keep S⁰, and the name of this node's record."""
    context.state.update(message.content)
    return Message(RecordDict(), reply_to=message)


@app.train()
def train(message: Message, context: Context) -> Message:
    """Steps d to f."""
    client = _restore(context)
    report = MetricRecord({"beats": client.weight})
    if "aggregate" in message.content:
        difference = client.take_in(unpack(message.content.array_records["aggregate"]))
        if not client.config.privacy.epsilon:  # no noise covers it
            report["difference"] = difference
    reply = RecordDict({"report": report})
    if client.config.rounds.share == "beats":  # the `pooled` baseline
        reply["real"], reply["remixed"] = (pack(vars(each)) for each in client.examples())
    else:
        reply["weights"] = pack(client.train(int(str(message.content["round"]["number"]))))
    context.state["own"] = pack(client.model.weights)
    if client.guesses is not None:
        context.state["guesses"] = pack({"classes": client.guesses})
    context.state["progress"] = ConfigRecord(
        {"personalised": client.personalised, "trained_on": client.model.trained_on}
    )
    return Message(reply, reply_to=message)


@app.evaluate()
def evaluate(message: Message, context: Context) -> Message:
    """Step g."""
    client = _restore(context)
    model = client.finish(unpack(message.content.array_records.get("aggregate", ArrayRecord())))
    public = replace(
        model,
        weights=unpack(context.state.array_records["public"]),
        trained_on=str(context.state["settings"]["trained_on"]),
    )
    record, out = (Path(str(context.state["assignment"][key])) for key in ("record", "out"))
    score = evaluate_patient(model, public, client.patient, record, client.config, out)
    return Message(RecordDict({"score": pack(vars(score))}), reply_to=message)


def _restore(context: Context) -> Client:
    state = context.state
    progress = state.config_records.get("progress", state.config_records["settings"])
    config = Config.model_validate_json(str(state["settings"]["config"]))
    weights = unpack(state.array_records.get("own", state.array_records["public"]))
    model = Model(weights, config.architecture, config.personal, str(progress["trained_on"]))
    path = str(state["assignment"]["record"])
    if config.patients.questions and "review" not in state:  # the weights are still those of S⁰
        state["review"] = ConfigRecord({"answers": _answers(path, config, model)})
    answers = str(state["review"]["answers"]) if "review" in state else None
    patient = _patient(context.run_id, path, config, answers)
    noise_seed = int(patient.fingerprint, 16)
    guesses = unpack(state.array_records.get("guesses", ArrayRecord())).get("classes")
    return Client(config, patient, model, bool(progress.get("personalised")), noise_seed, guesses)


def _answers(path: str, config: Config, model: Model) -> str:
    """Have the record's annotations answer a review's questions, and return the saved labels."""
    from fed_ecg.reviewing.oracle import ask_oracle
    from fed_ecg.reviewing.session import Session

    record = read_annotated(Path(path), config.patients.lead)
    session = Session(record.recording, model)
    ask_oracle(session, record.beats, config.patients.questions or 0)
    return session.saved.model_dump_json()


@lru_cache(maxsize=48)
def _patient(run_id: int, path: str, config: Config, answers: str | None) -> Patient:
    """Step c: read the record, and hide the classes of all beats after minute X, or all unasked."""
    record = read_annotated(Path(path), config.patients.lead)
    if answers:
        from fed_ecg.training.labelling import labelled_patient  # the detector is slow to import

        labels = SavedLabels.model_validate_json(answers).beats()
        return labelled_patient(record.recording, labels, None, config.architecture.features)
    early = record.beats.times < config.patients.train_minutes * 60
    beats = replace(record.beats, classes=np.where(early, record.beats.classes, UNLABELLED))
    return Patient(record.recording, beats, config.architecture.features, use_cache=True)
