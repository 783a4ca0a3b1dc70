"""What a server or client needs to carry on, and the file in which it outlasts a crash."""

import json
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import safetensors.numpy

from fed_ecg.cache import Arrays
from fed_ecg.errors import FedEcgError
from fed_ecg.files import replacing

FORMAT_VERSION = 3  # earlier ones know of one cycle only; their readers add what they lack


@dataclass(frozen=True)
class Checkpoint:
    arrays: Arrays
    facts: dict[str, Any]

    def __or__(self, other: Self) -> Self:
        return type(self)(self.arrays | other.arrays, self.facts | other.facts)

    def write(self, path: Path) -> None:
        """Replace the file atomically. Only its owner may read it."""
        description = json.dumps({"format_version": FORMAT_VERSION, **self.facts})
        with replacing(path) as draft:
            draft.touch(0o600)
            # `save_file` would hide a full disk's OSError.
            draft.write_bytes(safetensors.numpy.save(self.arrays, {"checkpoint": description}))

    @classmethod
    def read(cls, path: Path) -> Self:
        try:
            with safetensors.safe_open(path, "numpy") as file:
                facts = json.loads(file.metadata()["checkpoint"])
                if facts.pop("format_version") > FORMAT_VERSION:
                    raise FedEcgError(f"{path} is from a newer fed-ecg; upgrade to use it")
                return cls(file.get_tensors(), facts)
        except (safetensors.SafetensorError, KeyError, TypeError, ValueError) as error:
            raise FedEcgError(
                f"the checkpoint {path} is damaged; restore it from a backup"
            ) from error
