"""Flower's SecAgg+ as a plain sum of the clients' vectors.

SecAgg+ sends a FitRes's count and metrics in the clear, so they are constants here.
"""

from collections.abc import Callable, Collection, Mapping
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Context, Message, RecordDict

from fed_ecg.errors import FedEcgError
from fed_ecg.federation import flower
from fed_ecg.federation.deployment.masks import expand

MODULUS = 2**32

Request = Mapping[str, int]  # what a sum is of: a "round" with its "age", or CHECK
CHECK: Request = {"round": 0}
Contribute = Callable[[Request, np.ndarray], np.ndarray]  # also takes the weights that were sent

flower.replace_mask_generator(expand)  # both apps import this module, whichever program runs them


class SecureSum:
    """The server's side of one attempt at a sum. Every client shares keys with every other."""

    def __init__(self, grid: Any, request: Request, sent: np.ndarray, quorum: int, limit: float):
        """Each number of a client's vector is cut off at ± `limit`."""
        self.workflow = flower.SecAggPlusWorkflow(
            num_shares=1.0,
            reconstruction_threshold=quorum,
            max_weight=1.0,
            clipping_range=limit,
            modulus_range=MODULUS,
        )
        self.instruction = flower.FitIns(flower.ndarrays_to_parameters([sent]), dict(request))
        self.nodes: Collection[int] = ()
        self.total: np.ndarray | None = None
        records, names = RecordDict(), flower.constant
        number = request["round"]
        records[names.MAIN_CONFIGS_RECORD] = ConfigRecord({names.Key.CURRENT_ROUND: number})
        records[names.MAIN_PARAMS_RECORD] = ArrayRecord()
        context: Any = SimpleNamespace(state=records, strategy=self, client_manager=self)
        self.state = flower.WorkflowState()
        self.arguments = (grid, context, self.state)

    def collect(self, nodes: Collection[int]) -> set[int]:
        """Gather masked vectors. Return who sent one, or nobody if they are fewer than the quorum."""
        workflow, state, self.nodes = self.workflow, self.state, nodes
        workflow.quantization_range = levels(len(nodes))
        if not (
            workflow.setup_stage(*self.arguments) and workflow.share_keys_stage(*self.arguments)
        ):
            return set()
        # Flower would later ask for shares of clients that left before they had dealt any.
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

    def configure_fit(self, *_: object) -> list[tuple[Any, flower.FitIns]]:
        return [(SimpleNamespace(node_id=node), self.instruction) for node in self.nodes]

    def aggregate_fit(self, _: int, results: list[tuple[Any, flower.FitRes]], __: object) -> tuple:
        self.total = len(results) * flower.parameters_to_ndarrays(results[0][1].parameters)[0]
        return None, {}


def levels(clients: int) -> int:
    """Return the finest steps for a client's numbers at which a sum of so many can't overflow."""
    return MODULUS >> clients.bit_length()


def take_part(message: Message, context: Context, contribute: Contribute, minimum: int) -> Message:
    """The client's side: answer one stage, unless it could show a sum of fewer than `minimum`."""
    _check_terms(message.content.config_records.get(flower.RECORD_KEY_CONFIGS), minimum)

    def fit(message: Message, _: Context) -> Message:
        instruction = flower.recorddict_to_fitins(message.content, keep_input=True)
        (sent,) = flower.parameters_to_ndarrays(instruction.parameters)
        vector = contribute({key: int(x) for key, x in instruction.config.items()}, sent)
        parameters = flower.ndarrays_to_parameters([vector])
        result = flower.FitRes(flower.Status(flower.Code.OK, ""), parameters, 1, {})
        return Message(flower.fitres_to_recorddict(result, keep_input=False), reply_to=message)

    reply = flower.secaggplus_mod(message, context, fit)
    answer = reply.content.config_records[flower.RECORD_KEY_CONFIGS]
    if masked := cast(list[bytes], answer.get(flower.Key.MASKED_PARAMETERS)):
        # Flower sends these 32-bit numbers in 64 bits.
        halved = (flower.bytes_to_ndarray(each).astype(np.uint32) for each in masked)
        answer[flower.Key.MASKED_PARAMETERS] = [flower.ndarray_to_bytes(each) for each in halved]
    return reply


def _check_terms(terms: Any, minimum: int) -> None:
    key, stage = flower.Key, flower.Stage
    if terms is None:
        raise FedEcgError("the server asked for training without secure aggregation")
    if terms[key.STAGE] == stage.SETUP:
        group = terms[key.THRESHOLD]
        if terms[key.MOD_RANGE] != MODULUS or 2 * group <= terms[key.SHARE_NUMBER]:
            raise FedEcgError("the server proposed weaker masks than this client accepts")
    elif terms[key.STAGE] == stage.COLLECT_MASKED_VECTORS:
        group = 1 + len(set(terms[key.SOURCE_LIST]))
    elif terms[key.STAGE] == stage.UNMASK:
        active = set(terms[key.ACTIVE_NODE_ID_LIST])
        group = len(active)
        if active & set(terms[key.DEAD_NODE_ID_LIST]):
            raise FedEcgError("the server asked for both secrets of one client")
    else:
        return
    if group < minimum:
        raise FedEcgError(f"the server proposed a sum of {group} clients; the minimum is {minimum}")
