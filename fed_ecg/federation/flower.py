"""The one door to what Flower does not make public. A new release can break only what is named here.

Others write `flower.HttpGrid`. Each name is imported on first use, since some take half a second.
"""

from collections.abc import Callable
from importlib import import_module
from typing import Any

from flwr.app import Message

SERVER_NODE = 1

PRIVATE = {
    # SecAgg+, which Flower offers through its legacy API alone
    "flwr.client.mod": "secaggplus_mod",
    "flwr.common": (
        "Code FitIns FitRes Status bytes_to_ndarray ndarray_to_bytes ndarrays_to_parameters"
        " parameters_to_ndarrays"
    ),
    "flwr.common.secure_aggregation.secaggplus_constants": "RECORD_KEY_CONFIGS Key Stage",
    "flwr.compat.common.recorddict_compat": "fitres_to_recorddict recorddict_to_fitins",
    "flwr.server.workflow": "SecAggPlusWorkflow constant",
    "flwr.server.workflow.secure_aggregation.secaggplus_workflow": "WorkflowState",
    # A SuperNode's side of the Fleet API
    "flwr.app.message": "remove_content_from_message",
    "flwr.common.constant": "HEARTBEAT_MIN_INTERVAL",
    "flwr.proto.fleet_pb2": (
        "ActivateNodeRequest DeactivateNodeRequest PullMessagesRequest PushMessagesRequest"
    ),
    "flwr.proto.heartbeat_pb2": "SendNodeHeartbeatRequest",
    "flwr.supercore.primitives.asymmetric": "public_key_to_bytes",
    "flwr.supernode.fleet_http_client": "FleetHttpClient",
    "flwr.supernode.node_auth_http_interceptor": "NodeAuthHttpInterceptor",
    # What `flwr run` and a SuperExec do for a ServerApp
    "flwr.cli.build": "build_fab_from_disk",
    "flwr.proto.control_pb2": "RegisterNodeRequest StartRunRequest UnregisterNodeRequest",
    "flwr.proto.fab_pb2": "Fab",
    "flwr.proto.runtime_pb2": "AcquireTaskRequest PullAppMessagesRequest PullTaskInputRequest",
    "flwr.supercore.constant": "TaskType",
    "flwr.supercore.control": "ControlHttpClient",
    "flwr.supercore.heartbeat": "HeartbeatSender make_task_heartbeat_fn_http",
    "flwr.supercore.runtime": "RuntimeHttpClient",
    "flwr.superlink.grid": "HttpGrid",
    # Messages on the wire
    "flwr.common.serde": "message_to_proto run_from_proto",
    "flwr.proto.message_pb2": "ObjectTree",
    "flwr.proto.node_pb2": "Node NodeInfo",
    "flwr.proto.recorddict_pb2": "StringList",
    "flwr.supercore.inflatable.inflatable_object": "get_all_nested_objects get_object_tree",
    "flwr.supercore.inflatable.inflatable_protobuf_utils": (
        "make_confirm_message_received_fn_protobuf make_pull_object_fn_protobuf"
        " make_push_object_fn_protobuf"
    ),
    "flwr.supercore.inflatable.inflatable_utils": (
        "ObjectPullError ObjectPushError pull_and_inflate_object_from_tree push_objects"
    ),
}
_HOMES = {name: module for module, names in PRIVATE.items() for name in names.split()}
_MASK_MAKERS = (  # all that hold `pseudo_rand_gen`: its home, the client's side and the server's
    "flwr.common.secure_aggregation.secaggplus_utils",
    "flwr.client.mod.secure_aggregation.secaggplus_mod",
    "flwr.server.workflow.secure_aggregation.secaggplus_workflow",
)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"{name!r} is not among the private names of Flower that we use")
    return getattr(import_module(_HOMES[name]), name)


def act_as(node: int, run: int, task: int = 1) -> None:
    """Say who sends this process's messages. Outside Flower's runtimes, none can be made without."""
    identity = import_module("flwr.supercore.task_identity").TaskIdentity
    identity.node_id, identity.run_id, identity.task_id = node, run, task


def set_message_id(message: Message, value: str) -> None:
    vars(message.metadata)["_message_id"] = value


def runtime_api(grid: Any) -> Any:
    """Return the client through which an HttpGrid calls its SuperLink."""
    return grid._runtime_client


def limit_retries(grid: Any, tries: int) -> None:
    """Keep an HttpGrid from calling a SuperLink that has gone for ever."""
    grid._retry_invoker.max_tries = tries


def replace_mask_generator(generator: Callable[..., Any]) -> None:
    """Make SecAgg+ use another generator in this process. Flower has no setting for it."""
    for name in _MASK_MAKERS:
        vars(import_module(name))["pseudo_rand_gen"] = generator
