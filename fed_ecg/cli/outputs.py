"""What the commands check before they write."""

from pathlib import Path

import fed_ecg
from fed_ecg.errors import FedEcgError


def check_model_file(out: Path) -> None:
    """A model may replace an earlier model, and no other file."""
    if out.exists():
        try:
            fed_ecg.load_model(out)
        except FedEcgError:
            raise FedEcgError(
                f"{out} exists and is no model, or a damaged one; move it away, or give --out a"
                " name such as patient.safetensors"
            ) from None
