"""The ClientApp of a simulation. Flower's context holds a client's checkpoint between messages."""

import json
from functools import lru_cache
from pathlib import Path
from typing import cast

from flwr.app import ConfigRecord, Context, Error, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from fed_ecg.config import Config
from fed_ecg.errors import FedEcgError
from fed_ecg.federation.checkpoint import Checkpoint
from fed_ecg.federation.client import Client
from fed_ecg.federation.simulation.evaluation import evaluate_patient, evaluate_site
from fed_ecg.federation.simulation.holdings import HOLDING, Holding
from fed_ecg.federation.transport import Handler, pack, unpack
from fed_ecg.model.model import Model
from fed_ecg.recordings.annotated import open_annotated
from fed_ecg.recordings.folders import Filed
from fed_ecg.recordings.saved_labels import SavedLabels
from fed_ecg.training.cohort import Cohort
from fed_ecg.training.labelled import LabelledRecording
from fed_ecg.training.labelling import usable_labels
from fed_ecg.training.lessons import Recipe


def explain_failures(message: Message, context: Context, handle: Handler) -> Message:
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
    """Make ahead of time what needs no S⁰. It waits in the cache."""
    config = Config.model_validate_json(str(message.content["settings"]["config"]))
    holding, recipe = _holding(message.content), Recipe(config, None)
    if not (holding.is_patient and config.patients.questions):
        cohort = _cohort(context.run_id, holding, recipe, None)
        _ = cohort.patient and cohort.patient.features
    return Message(RecordDict(), reply_to=message)


@app.query("enrol")
def enrol(message: Message, context: Context) -> Message:
    """Step b: keep S⁰, and the names of this client's files."""
    context.state.update(message.content)
    return Message(RecordDict(), reply_to=message)


@app.train()
def train(message: Message, context: Context) -> Message:
    """Steps d to f."""
    client = _client(context)
    report = MetricRecord({"evidence": list(map(float, client.evidence))})
    if "aggregate" in message.content:
        difference = client.take_in(unpack(message.content.array_records["aggregate"]))
        if not client.config.privacy.epsilon:  # no noise covers it
            report["difference"] = difference
    reply = RecordDict({"report": report})
    if client.config.rounds.share == "beats":  # the `pooled` baseline
        reply["lessons"] = ConfigRecord(
            {"paths": [str(each.path) for each in client.cohort.taught]}
        )
    else:
        number, age = (int(str(message.content["round"][key])) for key in ("number", "age"))
        reply["weights"] = pack(client.train(number, age))
    context.state["trained"] = ConfigRecord({"rounds": _rounds(context) + 1})
    checkpoint = client.checkpoint()
    context.state["arrays"] = pack(checkpoint.arrays)
    context.state["facts"] = ConfigRecord(checkpoint.facts)
    return Message(reply, reply_to=message)


@app.evaluate("check")
def check(message: Message, context: Context) -> Message:
    aggregates = (unpack(message.content.array_records[name]) for name in ("last", "candidate"))
    mistakes = pack({"mistakes": _client(context).check(*aggregates)})
    return Message(RecordDict({"check": mistakes}), reply_to=message)


@app.evaluate()
def evaluate(message: Message, context: Context) -> Message:
    """Step g."""
    client = _client(context)
    aggregate = unpack(message.content.array_records.get("aggregate"))
    client.finish(aggregate)
    holding, out = _holding(context.state), Path(str(context.state["assignment"]["out"]))
    if holding.is_patient:
        score = evaluate_patient(client, holding, _rounds(context), out)
        return Message(RecordDict({"score": pack(vars(score))}), reply_to=message)
    summary = ConfigRecord(
        {"json": json.dumps(evaluate_site(client, aggregate, holding.name, out))}
    )
    return Message(RecordDict({"site": summary}), reply_to=message)


def _client(context: Context) -> Client:
    state, settings = context.state, context.state["settings"]
    config = Config.model_validate_json(str(settings["config"]))
    weights = unpack(state.array_records["public"])
    public = Model(weights, config.architecture, config.personal, str(settings["trained_on"]))
    holding = _holding(state)
    if holding.is_patient and config.patients.questions and "review" not in state:
        state["review"] = ConfigRecord({"answers": _answers(holding.files[0], config, public)})
    answers = str(state["review"]["answers"]) if "review" in state else None
    kept = _kept(context.run_id, holding.name)
    if not kept:
        kept.append(_cohort(context.run_id, holding, Recipe(config, public), answers))
    cohort = kept[0]
    identity = cohort.patient.digest if cohort.patient else cohort.labels_digest()
    client = Client(config, cohort, public, noise_seed=int(identity, 16))
    if "facts" in state:
        client.resume(Checkpoint(unpack(state.array_records["arrays"]), dict(state["facts"])))
    return client


def _rounds(context: Context) -> int:
    """Count the rounds that this client has taken part in."""
    return cast(int, context.state["trained"]["rounds"]) if "trained" in context.state else 0


def _holding(content: RecordDict) -> Holding:
    return HOLDING.validate_json(cast(bytes, content["assignment"]["holding"]))


def _cohort(run_id: int, holding: Holding, recipe: Recipe, answers: str | None) -> Cohort:
    if holding.is_patient:
        return Cohort.of_patient(_patient(run_id, holding.files[0], recipe.config, answers), recipe)
    return Cohort.of_files(holding.files, recipe, lead=recipe.config.patients.lead)


def _answers(file: Filed, config: Config, model: Model) -> str:
    """Have the record's annotations answer a review's questions, and return the saved labels."""
    from fed_ecg.reviewing.session import Session, ask_oracle

    record = open_annotated(file, config.patients.lead)
    session = Session(record.recording, model, rhythms=bool(model.rhythm))
    ask_oracle(session, record.beats, config.patients.questions or 0)
    return session.saved.model_dump_json()


@lru_cache(maxsize=48)
def _kept(run_id: int, name: str) -> list[Cohort]:
    """Where a client's cohort stays between messages."""
    return []


@lru_cache(maxsize=48)
def _patient(run_id: int, file: Filed, config: Config, answers: str | None) -> LabelledRecording:
    """Step c: read the record, with the labels of its first X minutes or a review's answers."""
    record, minutes = open_annotated(file, config.patients.lead), config.patients.train_minutes
    if answers:
        labels = SavedLabels.model_validate_json(answers).beats()
        labels = usable_labels(record.recording, labels, minutes)
    else:
        labels = record.labels.until(60 * minutes)
    return LabelledRecording(record.recording, labels, config.architecture.features, use_cache=True)
