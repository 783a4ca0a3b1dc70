"""Flower's SecAgg+ as a plain sum of vectors. Nothing else uses Flower's legacy API.

SecAgg+ sends a FitRes's count and metrics in the clear, so they are constants here.
"""

from collections.abc import Callable, Collection
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Context, Message, RecordDict
from flwr.client.mod import secaggplus_mod
from flwr.common import (
    Code,
    FitIns,
    FitRes,
    Status,
    bytes_to_ndarray,
    ndarray_to_bytes,
    ndarrays_to_parameters,
    parameters_to_ndarrays,
)
from flwr.common.secure_aggregation.secaggplus_constants import RECORD_KEY_CONFIGS, Key, Stage
from flwr.compat.common.recorddict_compat import fitres_to_recorddict, recorddict_to_fitins
from flwr.server.workflow.constant import MAIN_CONFIGS_RECORD, MAIN_PARAMS_RECORD
from flwr.server.workflow.constant import Key as WorkflowKey
from flwr.server.workflow.secure_aggregation.secaggplus_workflow import (
    SecAggPlusWorkflow,
    WorkflowState,
)

from fed_ecg.errors import FedEcgError
from fed_ecg.federation.deployment.masks import replace_flowers_generator

MODULUS = 2**32
LEVELS = 2**25  # of one client's numbers, which leaves room for a sum of 127

Contribute = Callable[[int, np.ndarray], np.ndarray]  # takes the round's number and its aggregate

replace_flowers_generator()  # both apps import this module, whichever program runs them


class SecureSum:
    """The server's side of one attempt at a round. Every client shares keys with every other."""

    def __init__(self, grid: Any, number: int, aggregate: np.ndarray, quorum: int, limit: float):
        self.workflow = SecAggPlusWorkflow(
            num_shares=1.0,
            reconstruction_threshold=quorum,
            max_weight=1.0,
            clipping_range=limit,
            quantization_range=LEVELS,
            modulus_range=MODULUS,
        )
        self.instruction = FitIns(ndarrays_to_parameters([aggregate]), {"round": number})
        self.nodes: Collection[int] = ()
        self.total: np.ndarray | None = None
        records = RecordDict()
        records[MAIN_CONFIGS_RECORD] = ConfigRecord({WorkflowKey.CURRENT_ROUND: number})
        records[MAIN_PARAMS_RECORD] = ArrayRecord()
        context: Any = SimpleNamespace(state=records, strategy=self, client_manager=self)
        self.state = WorkflowState()
        self.arguments = (grid, context, self.state)

    def collect(self, nodes: Collection[int]) -> set[int]:
        """Gather masked vectors. Return who sent one, or nobody if they are fewer than the quorum."""
        workflow, state, self.nodes = self.workflow, self.state, nodes
        if not (
            workflow.setup_stage(*self.arguments) and workflow.share_keys_stage(*self.arguments)
        ):
            return set()
        # Flower would later ask for shares of nodes that left before they had dealt any.
        state.sampled_node_ids = dealt = state.active_node_ids
        state.nid_to_neighbours = {node: set(dealt) for node in dealt}
        collected = workflow.collect_masked_vectors_stage(*self.arguments)
        return state.active_node_ids if collected else set()

    def unmask(self) -> np.ndarray | None:
        """Return the sum, unless too many clients have left since."""
        self.workflow.unmask_stage(*self.arguments)
        return self.total

    # The workflow calls these three, on what it takes for a legacy strategy and client manager.

    def num_available(self) -> int:
        return len(self.nodes)

    def configure_fit(self, *_: object) -> list[tuple[Any, FitIns]]:
        return [(SimpleNamespace(node_id=node), self.instruction) for node in self.nodes]

    def aggregate_fit(self, _: int, results: list[tuple[Any, FitRes]], __: object) -> tuple:
        self.total = len(results) * parameters_to_ndarrays(results[0][1].parameters)[0]
        return None, {}


def take_part(message: Message, context: Context, contribute: Contribute, minimum: int) -> Message:
    """The client's side: answer one stage, unless it could show a sum of fewer than `minimum`."""
    _check_terms(message.content.config_records.get(RECORD_KEY_CONFIGS), minimum)

    def fit(message: Message, _: Context) -> Message:
        instruction = recorddict_to_fitins(message.content, keep_input=True)
        (aggregate,) = parameters_to_ndarrays(instruction.parameters)
        vector = contribute(int(instruction.config["round"]), aggregate)
        result = FitRes(Status(Code.OK, ""), ndarrays_to_parameters([vector]), 1, {})
        return Message(fitres_to_recorddict(result, keep_input=False), reply_to=message)

    reply = secaggplus_mod(message, context, fit)
    answer = reply.content.config_records[RECORD_KEY_CONFIGS]
    if masked := cast(list[bytes], answer.get(Key.MASKED_PARAMETERS)):  # 32-bit numbers in 64 bits
        halved = [ndarray_to_bytes(bytes_to_ndarray(each).astype(np.uint32)) for each in masked]
        answer[Key.MASKED_PARAMETERS] = halved
    return reply


def _check_terms(terms: Any, minimum: int) -> None:
    if terms is None:
        raise FedEcgError("the server asked for training without secure aggregation")
    if terms[Key.STAGE] == Stage.SETUP:
        group = terms[Key.THRESHOLD]
        if terms[Key.MOD_RANGE] != MODULUS or 2 * group <= terms[Key.SHARE_NUMBER]:
            raise FedEcgError("the server proposed weaker masks than this client accepts")
    elif terms[Key.STAGE] == Stage.COLLECT_MASKED_VECTORS:
        group = 1 + len(set(terms[Key.SOURCE_LIST]))
    elif terms[Key.STAGE] == Stage.UNMASK:
        active = set(terms[Key.ACTIVE_NODE_ID_LIST])
        group = len(active)
        if active & set(terms[Key.DEAD_NODE_ID_LIST]):
            raise FedEcgError("the server asked for both secrets of one client")
    else:
        return
    if group < minimum:
        raise FedEcgError(f"the server proposed a sum of {group} clients; the minimum is {minimum}")
