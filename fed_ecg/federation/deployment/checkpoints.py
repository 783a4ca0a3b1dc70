"""What a server or client needs to carry on after a crash, in one file that is replaced atomically."""

import json
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import safetensors.numpy

from fed_ecg.errors import FedEcgError
from fed_ecg.files import replacing

FORMAT_VERSION = 2


def save_checkpoint(path: Path, arrays: Mapping[str, np.ndarray], **facts: Any) -> None:
    description = json.dumps({"format_version": FORMAT_VERSION, **facts})
    with replacing(path) as draft:
        draft.touch(0o600)
        # `save_file` would hide a full disk's OSError.
        draft.write_bytes(safetensors.numpy.save(dict(arrays), {"checkpoint": description}))


def load_checkpoint(path: Path) -> tuple[dict[str, np.ndarray], dict[str, Any]]:
    """Return the arrays and the facts."""
    try:
        with safetensors.safe_open(path, "numpy") as file:
            facts = json.loads(file.metadata()["checkpoint"])
            if facts.pop("format_version") > FORMAT_VERSION:
                raise FedEcgError(f"{path} is from a newer fed-ecg; upgrade to use it")
            return file.get_tensors(), facts
    except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
        raise FedEcgError(f"the checkpoint {path} is damaged; restore it from a backup") from error
