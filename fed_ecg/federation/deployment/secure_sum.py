"""A round's secure sum: the vector that a client adds to it, and Flower's SecAgg+ as a plain sum.

SecAgg+ sends a FitRes's count and metrics in the clear, so they are constants here.
"""

from collections.abc import Callable, Collection
from types import SimpleNamespace
from typing import Any, cast

import numpy as np
from flwr.app import ArrayRecord, ConfigRecord, Context, Message, RecordDict

from fed_ecg.config import Config
from fed_ecg.errors import FedEcgError
from fed_ecg.federation import flower
from fed_ecg.federation.aggregation import check_weights, flatten, unflatten
from fed_ecg.federation.deployment.masks import expand
from fed_ecg.federation.privacy import clipped, noise_share
from fed_ecg.model.model import Weights

MODULUS = 2**32
LEVELS = 2**25  # of one client's numbers, which leaves room for a sum of 127
FASTEST_HEART = 300  # beats a minute, so that a weight of 1 stands for the most there can be

Contribute = Callable[[int, np.ndarray], np.ndarray]  # takes the round's number and its aggregate

flower.replace_mask_generator(expand)  # both apps import this module, whichever program runs them


def contribution(
    upload: Weights, received: Weights, beats: int, settled: bool, config: Config
) -> np.ndarray:
    """Return [settled, weight, weight × update], having validated and clipped the update."""
    check_weights(upload, received, "this client's training")
    start = flatten(received)
    update = flatten(upload) - start
    if config.privacy.epsilon:  # it is clipped and noised; no noise would cover the other two
        return np.r_[0, 1, update]
    update = clipped(update, config.privacy.max_change * float(np.linalg.norm(start)))
    weight = min(1, beats / (FASTEST_HEART * config.patients.train_minutes))
    return np.r_[settled, weight, weight * update]


def read_sum(total: np.ndarray, sent: Weights) -> tuple[Weights, int]:
    """Return the weighted mean of the uploads, and how many clients are below the threshold."""
    settled, weight, updates = total[0], total[1], total[2:]
    return unflatten(flatten(sent) + updates / weight, sent), round(settled)


def value_limit(config: Config) -> float:
    """Return the size at which the secure sum cuts off any one number of a contribution."""
    return 2.0 + (config.privacy.clip + 10 * noise_share(config) if config.privacy.epsilon else 0)


class SecureSum:
    """The server's side of one attempt at a round. Every client shares keys with every other."""

    def __init__(self, grid: Any, number: int, aggregate: np.ndarray, quorum: int, limit: float):
        self.workflow = flower.SecAggPlusWorkflow(
            num_shares=1.0,
            reconstruction_threshold=quorum,
            max_weight=1.0,
            clipping_range=limit,
            quantization_range=LEVELS,
            modulus_range=MODULUS,
        )
        parameters = flower.ndarrays_to_parameters([aggregate])
        self.instruction = flower.FitIns(parameters, {"round": number})
        self.nodes: Collection[int] = ()
        self.total: np.ndarray | None = None
        records, names = RecordDict(), flower.constant
        records[names.MAIN_CONFIGS_RECORD] = ConfigRecord({names.Key.CURRENT_ROUND: number})
        records[names.MAIN_PARAMS_RECORD] = ArrayRecord()
        context: Any = SimpleNamespace(state=records, strategy=self, client_manager=self)
        self.state = flower.WorkflowState()
        self.arguments = (grid, context, self.state)

    def collect(self, nodes: Collection[int]) -> set[int]:
        """Gather masked vectors. Return who sent one, or nobody if they are fewer than the quorum."""
        workflow, state, self.nodes = self.workflow, self.state, nodes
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


def take_part(message: Message, context: Context, contribute: Contribute, minimum: int) -> Message:
    """The client's side: answer one stage, unless it could show a sum of fewer than `minimum`."""
    _check_terms(message.content.config_records.get(flower.RECORD_KEY_CONFIGS), minimum)

    def fit(message: Message, _: Context) -> Message:
        instruction = flower.recorddict_to_fitins(message.content, keep_input=True)
        (aggregate,) = flower.parameters_to_ndarrays(instruction.parameters)
        vector = contribute(int(instruction.config["round"]), aggregate)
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
