"""A client's process: a SuperNode's side of Flower's Fleet API, with the ClientApp in this process.

Unlike `flower-supernode` it starts no process for a message, and never runs code from the server.
"""

import logging
import os
import ssl
import threading
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

import httpx
from flwr.app import Context, Message, RecordDict

from fed_ecg.errors import FedEcgError
from fed_ecg.federation import flower
from fed_ecg.federation.deployment.client_app import app, client_of
from fed_ecg.federation.deployment.credentials import read_client_key
from fed_ecg.federation.deployment.folders import Bundle
from fed_ecg.federation.deployment.polling import LONGEST_PAUSE, fetch, pauses
from fed_ecg.federation.deployment.watching import FilesChanged, Watch
from fed_ecg.files import write_text
from fed_ecg.progress import log
from fed_ecg.proxies import direct_if_local

DOWNLOAD_SECONDS = 60


def run_client(bundle: str | Path, recording: str | Path, **options: Any) -> Path:
    """Take part until the client has its own model, and return its file. One that stays goes on.

    `options` are those of `DeployedClient`.
    """
    logging.getLogger("flwr").setLevel(logging.ERROR)
    own = {"bundle": str(bundle), "recording": str(recording), **options}
    context = Context(0, 0, own, RecordDict(), {})
    client = client_of(context)
    with client.bundle.claimed():
        client.bundle.key.chmod(0o600)  # copying may have widened it
        os.environ["FED_ECG_CACHE"] = str(client.bundle.cache)
        connection = Connection(client.bundle)
        watch = Watch(client.holdings.stamp) if client.stay else None
        client.prepare()
        while True:
            try:
                _stay_connected(connection, context, watch)
                return client.bundle.model
            except FilesChanged:  # it has signed out, so no round waits while it prepares
                log.info(f"Taking up the changes to {recording}")
            try:
                client.prepare()
            except Exception as error:  # half a file can upset a reader in any way
                log.warning(f"Going on with the files as they were: {error}")


def _stay_connected(connection: Connection, context: Context, watch: Watch | None) -> None:
    bundle, waiting = connection.bundle, False
    while True:
        try:
            with connection.signed_in():
                waiting = False
                log.info(f"Connected to {bundle.address}")
                return _answer_until_finished(connection, context, watch)
        except (httpx.HTTPError, flower.ObjectPullError, flower.ObjectPushError) as error:
            if "CERTIFICATE_VERIFY_FAILED" in str(error):
                raise FedEcgError(
                    f"{bundle.address} has no valid certificate from the CA in {bundle.ca};"
                    " check the address, and that the bundle is this server's"
                ) from None
            if watch:
                watch.look()
            elif client_of(context).finished:
                log.info("The server has gone, and this client has its model already")
                return None
            if not waiting:
                cause = str(error).partition("\n")[0]
                log.info(f"Waiting for the server at {bundle.address}: {cause}")
            waiting = True
            time.sleep(LONGEST_PAUSE)


def _answer_until_finished(
    connection: Connection, context: Context, watch: Watch | None = None
) -> None:
    enrolled, kind = False, None
    while True:
        # New files wait for the end of a cycle, since leaving could cost it a round.
        message = connection.receive(watch if kind != "train" else None)
        flower.act_as(connection.node.node_id, message.metadata.run_id)
        reply = app(message, context)
        connection.send(reply)
        kind = message.metadata.message_type
        if reply.has_error() and kind != "train":  # it may sit out a round, but nothing else
            raise FedEcgError(context.state["failure"]["cause"])
        enrolled |= kind == "query.enrol"
        # What comes before the enrolment was meant for an earlier visit, and will be sent again.
        if kind == "evaluate" and enrolled and not watch:
            return


class Connection:
    """Flower's Fleet client over TLS, signing each request with the bundle's key."""

    def __init__(self, bundle: Bundle) -> None:
        self.bundle, self.node, key = bundle, flower.Node(), read_client_key(bundle.key)
        self.public_key = flower.public_key_to_bytes(key.public_key())
        try:
            trust = ssl.create_default_context(cafile=bundle.ca)
        except OSError:
            raise FedEcgError(f"{bundle.ca} is missing or damaged; copy the bundle again") from None
        signer = flower.NodeAuthHttpInterceptor(key, key.public_key())
        url = f"https://{bundle.address}"
        try:
            with direct_if_local(url):
                self.api = flower.FleetHttpClient(url, interceptors=[signer], verify=trust)
        except ImportError, ValueError, httpx.InvalidURL:
            raise FedEcgError(
                "the proxy in https_proxy, http_proxy or all_proxy can't be used; name an HTTP"
                " proxy there, or unset it"
            ) from None

    @contextmanager
    def signed_in(self) -> Iterator[None]:
        # After a crash the SuperLink holds this node to be online, and would refuse it for a while.
        last = self.bundle.path / "node-id"
        with suppress(FileNotFoundError, ValueError):
            self._sign_out(int(last.read_text()))
        self.node = flower.Node(node_id=self._activate())
        write_text(last, str(self.node.node_id))
        leaving = threading.Event()
        heart = threading.Thread(target=self._beat, args=[leaving], daemon=True)
        heart.start()
        try:
            yield  # and no signing out after the last reply: the SuperLink would discard it
        except BaseException:
            leaving.set()
            heart.join()
            self._sign_out(self.node.node_id)
            raise
        leaving.set()

    def receive(self, watch: Watch | None = None) -> Message:
        """Wait for a message, with an eye on the watched files."""
        request, waits = flower.PullMessagesRequest(node=self.node), pauses()
        while not (response := self.api.PullMessages(request)).messages_list:
            if watch:
                watch.look()
            time.sleep(next(waits))
        run, tree = response.messages_list[0].metadata.run_id, response.message_object_trees[0]
        return fetch(self.api, self.node, run, tree, DOWNLOAD_SECONDS)

    def send(self, reply: Message) -> None:
        flower.set_message_id(reply, reply.object_id)
        request = flower.PushMessagesRequest(
            node=self.node,
            messages_list=[flower.message_to_proto(flower.remove_content_from_message(reply))],
            message_object_trees=[flower.get_object_tree(reply)],
        )
        response, run = self.api.PushMessages(request), reply.metadata.run_id
        push = flower.make_push_object_fn_protobuf(
            self.api.PushObject, self.node, run, response.session_id
        )
        wanted = set(response.objects_to_push)
        flower.push_objects(flower.get_all_nested_objects(reply), push, object_ids_to_push=wanted)

    def _activate(self) -> int:
        request = flower.ActivateNodeRequest(
            public_key=self.public_key, heartbeat_interval=flower.HEARTBEAT_MIN_INTERVAL
        )
        try:
            return self.api.ActivateNode(request).node_id
        except httpx.HTTPStatusError as error:
            if error.response.status_code in (502, 503, 504):  # the SuperLink is starting or ending
                raise
            if error.response.status_code == httpx.codes.UNAUTHORIZED:
                raise FedEcgError(
                    "the server refused this client's signed time; set this machine's clock"
                ) from None
            raise FedEcgError(
                f"the server refused the key {self.bundle.key}: it is revoked, unknown there, or in"
                " use by another client; stop that one, or ask the operator for a new bundle"
            ) from None

    def _sign_out(self, node: int) -> None:
        with suppress(httpx.HTTPError):
            self.api.DeactivateNode(flower.DeactivateNodeRequest(node_id=node))

    def _beat(self, leaving: threading.Event) -> None:
        request = flower.SendNodeHeartbeatRequest(
            node=self.node, heartbeat_interval=flower.HEARTBEAT_MIN_INTERVAL
        )
        while not leaving.wait(flower.HEARTBEAT_MIN_INTERVAL / 3):
            with suppress(httpx.HTTPError):
                self.api.SendNodeHeartbeat(request)
