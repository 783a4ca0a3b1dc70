"""The file in which `review` keeps a recording's labels: every step, so that each can be undone."""

from pathlib import Path
from typing import Annotated, Literal, Self, get_args

import numpy as np
from pydantic import BaseModel, Field, ValidationError

from fed_ecg.errors import FedEcgError
from fed_ecg.files import write_text
from fed_ecg.recordings.recording import NOT_A_BEAT, Cover, Labels

FORMAT_VERSION = 1
SUFFIX = ".labels.json"

Label = Literal["N", "S", "V", "F", "Q", "not a beat", "skip"]
LABELS: tuple[Label, ...] = get_args(Label)  # the classes in their order, then NOT_A_BEAT
Seconds = Annotated[float, Field(ge=0, allow_inf_nan=False)]


class Step(BaseModel):
    """One key press. A label at a time where no beat was detected adds a beat."""

    label: Label
    times: list[Seconds] = Field(min_length=1)
    changed: int = 0  # how many other beats the model then classed differently


class _Versioned(BaseModel):
    format_version: int


class SavedLabels(_Versioned):
    format_version: int = FORMAT_VERSION
    signals: tuple[str, ...]  # from `signal_digests`
    by_oracle: bool = False  # whether reference annotations gave every answer
    steps: list[Step] = []

    @classmethod
    def read(cls, path: Path) -> Self:
        content = path.read_bytes()
        try:
            if _Versioned.model_validate_json(content).format_version > FORMAT_VERSION:
                raise FedEcgError(f"{path} is from a newer fed-ecg; upgrade to use it")
            return cls.model_validate_json(content)
        except ValidationError as error:
            raise FedEcgError(
                f"{path} is damaged or was not written by `fed-ecg review`; restore or move it"
            ) from error

    def write(self, path: Path) -> None:
        write_text(path, self.model_dump_json())

    def beats(self) -> Labels:
        """Return what the steps add up to. A later label replaces an earlier one."""
        steps = [step for step in self.steps if step.label != "skip"][::-1]
        codes = np.array([LABELS.index(step.label) for step in steps], int)
        times = np.concatenate([[], *(step.times for step in steps)])
        times, latest = np.unique(times, return_index=True)
        classes = codes.repeat([len(step.times) for step in steps])[latest]
        is_beat = classes != NOT_A_BEAT
        return Labels(times[is_beat], classes[is_beat], Cover.BEATS, times[~is_beat], self.signals)
