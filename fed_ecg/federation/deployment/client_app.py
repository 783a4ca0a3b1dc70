"""The ClientApp of a deployment. Nothing leaves it but SecAgg+'s messages and two flags."""

from typing import Any

import numpy as np
from flwr.app import ConfigRecord, Context, Error, Message, RecordDict
from flwr.clientapp import ClientApp

from fed_ecg.errors import FedEcgError
from fed_ecg.federation.deployment.client import DeployedClient
from fed_ecg.federation.deployment.masks import TERMS, has_our_terms, with_terms
from fed_ecg.federation.deployment.secure_sum import CHECK, Request, take_part
from fed_ecg.federation.transport import Handler, unpack
from fed_ecg.progress import log

FAILED = "the client failed or refused; its own log says why"


def client_of(context: Context) -> DeployedClient:
    """Return the client that the SuperNode's own config describes. The run's config is the server's."""
    kept: dict[str, Any] = vars(context)  # so a client that starts again reads its labels again
    if "client" not in kept:
        kept["client"] = DeployedClient(**kept["node_config"])
    return kept["client"]


def keep_failures_private(message: Message, context: Context, handle: Handler) -> Message:
    """Flower would send an exception's text to the server, and that may name the patient."""
    try:
        return handle(message, context)
    except Exception as error:
        cause = str(error) if isinstance(error, FedEcgError | OSError) else repr(error)
        context.state["failure"] = ConfigRecord({"cause": cause})
        log.warning(f"Declined a request: {cause}")
        return Message(Error(0, FAILED), reply_to=message)


def agree_on_masks(message: Message, context: Context, handle: Handler) -> Message:
    if not has_our_terms(message):
        raise FedEcgError(
            f"the server's fed-ecg does not make its masks with {TERMS}, as this one does;"
            " ask the operator to run the same release as this client"
        )
    return with_terms(handle(message, context))


app = ClientApp(mods=[keep_failures_private, agree_on_masks])


@app.query("enrol")
def enrol(message: Message, context: Context) -> Message:
    """Step b."""
    settings, public = message.content["settings"], unpack(message.content.array_records["public"])
    news = client_of(context).enrol(str(settings["config"]), public, str(settings["trained_on"]))
    return Message(RecordDict({"labels": ConfigRecord({"are_new": news})}), reply_to=message)


@app.train()
def train(message: Message, context: Context) -> Message:
    """Steps d to f, and the check of a candidate: SecAgg+ masks no other kind of message."""
    if message.metadata.message_type != "train":  # SecAgg+ lets "train.default" through unmasked
        raise FedEcgError("the server asked for training without secure aggregation")
    client = client_of(context)

    def contribute(request: Request, sent: np.ndarray) -> np.ndarray:
        if request == CHECK:
            return client.check(sent)
        return client.contribute(request["round"], request["age"], sent)

    return take_part(message, context, contribute, client.config.privacy.min_clients)


@app.evaluate()
def finish(message: Message, context: Context) -> Message:
    """Step g."""
    client, final = client_of(context), unpack(message.content.array_records["final"])
    client.finish(final.get("aggregate"), str(message.content["version"]["name"]))
    return Message(RecordDict({"client": ConfigRecord({"stays": client.stay})}), reply_to=message)
