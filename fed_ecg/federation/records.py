"""Our values as Flower records, and back."""

from collections.abc import Mapping

import numpy as np
from flwr.app import Array, ArrayRecord


def pack(arrays: Mapping[str, np.ndarray]) -> ArrayRecord:
    return ArrayRecord({name: Array(array) for name, array in arrays.items()})


def unpack(record: ArrayRecord) -> dict[str, np.ndarray]:
    return {name: array.numpy() for name, array in record.items()}
