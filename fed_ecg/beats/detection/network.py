"""The small convolutional network that tells, frame by frame, where beats and noise are."""

from functools import cache
from pathlib import Path

import numpy as np
import torch
from safetensors import safe_open
from safetensors.torch import save
from scipy.ndimage import correlate1d, median_filter
from torch import Tensor, nn
from torch.nn.functional import conv2d, relu

from fed_ecg.beats.detection.quality import FRAME, FRAME_RATE
from fed_ecg.errors import FedEcgError
from fed_ecg.files import replacing
from fed_ecg.recordings.recording import Floats

WEIGHTS = Path(__file__).parents[2] / "trained" / "detector.safetensors"
FORMAT = {"format": "fed-ecg detector 1"}
MEMORY = 1351  # frames (a minute) over which a lead's usual level is taken
CONTEXT = 135  # frames (6 s) before a frame that reach it through the network and the local level
LEVEL_WINDOW = np.hanning(47)[1:-1] / 23  # 2 s


def local_level(leads: Floats) -> Floats:
    """Return the running RMS of (..., samples) for each frame, from 1.5 s back to 0.5 s ahead."""
    frames = leads.reshape(*leads.shape[:-1], -1, FRAME)
    power = np.einsum("...i,...i", frames, frames) / FRAME
    return np.sqrt(correlate1d(power, LEVEL_WINDOW, origin=round(FRAME_RATE / 2)))


def usual_level(local: Floats) -> Floats:
    """Return the median of (leads, frames) over the minute up to each frame."""
    size = min(MEMORY, local.shape[1])
    return np.stack([median_filter(lead, size, origin=(size - 1) // 2) for lead in local])


def views(leads: Floats, local: Floats, usual: Floats) -> Tensor:
    """Return (..., samples, 2): each lead against its local level, and against its usual level.

    The first view follows a change of amplitude at once. In the second a pause stays quiet.
    """
    frames = leads.reshape(*local.shape, FRAME)
    levels = (local + usual / 50, local / 2 + usual)
    scaled = [frames / np.where(level > 0, level, 1)[..., None] for level in levels]
    return torch.from_numpy(np.stack(scaled, axis=-1, dtype=np.float32)).flatten(-3, -2)


class Convolution(nn.Module):
    """A convolution in time that sees as far ahead as back, or only back if `causal`.

    Tensors are (batch, channels, 1, time) with the channels last in memory, which is the fastest
    layout on a CPU.
    """

    def __init__(
        self, inputs: int, outputs: int, taps: int = 3, stride: int = 1, gap: int = 1,
        causal: bool = False,
    ) -> None:  # fmt: skip
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, taps * inputs) / (taps * inputs) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.taps, self.stride, self.gap = taps, stride, gap
        self.padding = (taps - stride) * gap // (1 if causal else 2)

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight.unflatten(1, (1, self.taps, -1)).permute(0, 3, 1, 2)
        y = conv2d(x, weight, self.bias, (1, self.stride), (0, self.padding), (1, self.gap))
        return y[..., : x.shape[-1] // self.stride]


class Residual(Convolution):
    """A convolution whose result is added to its input."""

    def __init__(self, width: int, gap: int, causal: bool = False) -> None:
        super().__init__(width, width, gap=gap, causal=causal)
        self.weight.data *= 0.3

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(relu(x)).add_(x)


class Detector(nn.Module):
    """Reads each lead with the same weights, keeps the stronger evidence, then weighs the rhythm.

    It sees about 4 s back and 0.6 s ahead, so the same weights serve live monitoring.
    """

    def __init__(self, width: int = 48) -> None:
        super().__init__()
        self.lead = nn.Sequential(
            Convolution(2, 32, taps=16, stride=4),
            Residual(32, gap=1),
            nn.ReLU(),
            Convolution(32, width, taps=4, stride=2),
            Residual(width, gap=1),
            Residual(width, gap=3),
            Residual(width, gap=8, causal=True),
        )
        self.rhythm = nn.Sequential(
            Residual(width, gap=2),
            Residual(width, gap=5),
            *(Residual(width, gap, causal=True) for gap in (4, 9, 20)),
            Residual(width, gap=1),
            nn.ReLU(),
            Convolution(width, 2, taps=1),
        )

    def forward(self, x: Tensor) -> Tensor:
        """Turn views (batch, leads, samples, 2) into logits (batch, beat | noise, frames)."""
        leads = self.lead(x.flatten(0, 1)[:, None].permute(0, 3, 1, 2))
        leads = leads.permute(0, 2, 3, 1).unflatten(0, x.shape[:2]).unbind(1)
        return self.rhythm(torch.maximum(leads[0], leads[-1]).permute(0, 3, 1, 2))[:, :, 0]


def save_detector(detector: Detector, path: Path) -> None:
    """Write the weights, at half precision."""
    with replacing(path) as draft:
        draft.write_bytes(save({k: w.half() for k, w in detector.state_dict().items()}, FORMAT))


@cache
def load_detector(path: Path = WEIGHTS) -> Detector:
    """Read a detector, by default the one in the package."""
    with safe_open(path, "pt") as file, torch.random.fork_rng(devices=[]):
        if file.metadata() != FORMAT:
            raise FedEcgError(f"{path} is no beat detector of this version; reinstall fed-ecg")
        detector = Detector()
        detector.load_state_dict({name: file.get_tensor(name) for name in file.offset_keys()})
    return detector.requires_grad_(False)
