"""Our values as Flower records, and back."""

from collections.abc import Mapping

import numpy as np
from flwr.app import Array, ArrayRecord
from flwr.supercore.task_identity import TaskIdentity

SERVER_NODE = 1


def act_as(node: int, run: int, task: int = 1) -> None:
    """Set an internal of Flower 1.42: outside its runtimes, no Message can be made without it."""
    TaskIdentity.node_id, TaskIdentity.run_id, TaskIdentity.task_id = node, run, task


def pack(arrays: Mapping[str, np.ndarray]) -> ArrayRecord:
    return ArrayRecord({name: Array(array) for name, array in arrays.items()})


def unpack(record: ArrayRecord) -> dict[str, np.ndarray]:
    return {name: array.numpy() for name, array in record.items()}
