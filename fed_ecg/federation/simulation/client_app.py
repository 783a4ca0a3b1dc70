"""The ClientApp of a simulation. Flower's context holds a client's checkpoint between messages."""

from functools import lru_cache
from pathlib import Path

from flwr.app import ConfigRecord, Context, Error, Message, MetricRecord, RecordDict
from flwr.clientapp import ClientApp

from fed_ecg.config import Config
from fed_ecg.errors import FedEcgError
from fed_ecg.federation.checkpoint import Checkpoint
from fed_ecg.federation.client import Client
from fed_ecg.federation.simulation.evaluation import evaluate_client
from fed_ecg.federation.transport import Handler, pack, unpack
from fed_ecg.model.model import Model
from fed_ecg.recordings.annotated import read_annotated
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
    if not config.patients.questions:
        path = str(message.content["assignment"]["record"])
        patient = _patient(context.run_id, path, config, None)
        _ = patient.features, Cohort.of_patient(patient, Recipe(config, None))
    return Message(RecordDict(), reply_to=message)


@app.query("enrol")
def enrol(message: Message, context: Context) -> Message:
    """Step b: keep S⁰, and the name of this client's record."""
    context.state.update(message.content)
    return Message(RecordDict(), reply_to=message)


@app.train()
def train(message: Message, context: Context) -> Message:
    """Steps d to f."""
    client = _client(context)
    report = MetricRecord({"evidence": client.evidence})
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
    client.finish(unpack(message.content.array_records.get("aggregate")))
    record, out = (Path(str(context.state["assignment"][key])) for key in ("record", "out"))
    score = evaluate_client(client, record, out)
    return Message(RecordDict({"score": pack(vars(score))}), reply_to=message)


def _client(context: Context) -> Client:
    state, settings = context.state, context.state["settings"]
    config = Config.model_validate_json(str(settings["config"]))
    weights = unpack(state.array_records["public"])
    public = Model(weights, config.architecture, config.personal, str(settings["trained_on"]))
    path = str(state["assignment"]["record"])
    if config.patients.questions and "review" not in state:
        state["review"] = ConfigRecord({"answers": _answers(path, config, public)})
    answers = str(state["review"]["answers"]) if "review" in state else None
    patient = _patient(context.run_id, path, config, answers)
    kept = _kept(context.run_id, path)
    if not kept:
        kept.append(Cohort.of_patient(patient, Recipe(config, public)))
    client = Client(config, kept[0], public, noise_seed=int(patient.digest, 16))
    if "facts" in state:
        client.resume(Checkpoint(unpack(state.array_records["arrays"]), dict(state["facts"])))
    return client


def _answers(path: str, config: Config, model: Model) -> str:
    """Have the record's annotations answer a review's questions, and return the saved labels."""
    from fed_ecg.reviewing.session import Session, ask_oracle

    record = read_annotated(Path(path), config.patients.lead)
    session = Session(record.recording, model, rhythms=bool(model.rhythm))
    ask_oracle(session, record.beats, config.patients.questions or 0)
    return session.saved.model_dump_json()


@lru_cache(maxsize=48)
def _kept(run_id: int, path: str) -> list[Cohort]:
    """Where a client's cohort stays between messages."""
    return []


@lru_cache(maxsize=48)
def _patient(run_id: int, path: str, config: Config, answers: str | None) -> LabelledRecording:
    """Step c: read the record, with the labels of its first X minutes or a review's answers."""
    record, minutes = (
        read_annotated(Path(path), config.patients.lead),
        config.patients.train_minutes,
    )
    if answers:
        labels = SavedLabels.model_validate_json(answers).beats()
        labels = usable_labels(record.recording, labels, minutes)
    else:
        labels = record.labels.until(60 * minutes)
    return LabelledRecording(record.recording, labels, config.architecture.features, use_cache=True)
