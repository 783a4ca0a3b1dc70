"""SecAgg+'s masks from ChaCha20, and the terms by which both sides know that they use the same.

Flower's own generator folds a secret into 32 bits or fewer, which a server could search.
"""

import hashlib
import math
from collections.abc import Sequence

import numpy as np
from cryptography.hazmat.primitives.ciphers import Cipher
from cryptography.hazmat.primitives.ciphers.algorithms import ChaCha20
from flwr.app import ConfigRecord, Message

GENERATOR = "ChaCha20 keyed by SHA-256"
# Release 0.1.0 compares this one text, so the version of what is summed stands in it too.
TERMS = f"{GENERATOR}, over sums of version 2"


def expand(secret: bytes, modulus: int, shapes: Sequence[tuple[int, ...]]) -> list[np.ndarray]:
    """Return a mask of each shape, uniform below `modulus`, a power of 2 up to 2³²."""
    # A secret masks one vector only, so the nonce may be constant.
    stream = Cipher(ChaCha20(hashlib.sha256(secret).digest(), bytes(16)), None).encryptor()
    words = (np.frombuffer(stream.update(bytes(4 * math.prod(each))), "<u4") for each in shapes)
    return [
        (each.astype(np.int64) % modulus).reshape(shape)
        for each, shape in zip(words, shapes, strict=True)
    ]


def with_terms(message: Message) -> Message:
    """Name the terms. Unlike masks or ranges would sum to garbage without an error."""
    message.content["terms"] = ConfigRecord({"masks": TERMS})
    return message


def has_our_terms(message: Message) -> bool:
    terms = message.content.config_records.get("terms", ConfigRecord())
    return terms.get("masks") == TERMS
