"""The small convolutional network that tells, frame by frame, where beats and noise are.

Only training imports this. Everything else runs the graph that is traced from it.
"""

from pathlib import Path

import torch
from safetensors import safe_open
from safetensors.torch import save
from torch import Tensor, nn
from torch.nn.functional import conv2d, max_pool2d, pad, relu

from fed_ecg.beats.detection.quality import FRAME
from fed_ecg.errors import FedEcgError
from fed_ecg.files import replacing

WEIGHTS = Path(__file__).parents[2] / "trained" / "detector.safetensors"
FORMAT = {"format": "fed-ecg detector 1"}


class Convolution(nn.Module):
    """A convolution in time that sees as far ahead as back, or only back if `causal`.

    Tensors are (batch, channels, leads, time), since CPU kernels are fastest for images.
    """

    def __init__(
        self, inputs: int, outputs: int, taps: int = 3, stride: int = 1, gap: int = 1,
        causal: bool = False,
    ) -> None:  # fmt: skip
        super().__init__()
        self.weight = nn.Parameter(torch.randn(outputs, taps * inputs) / (taps * inputs) ** 0.5)
        self.bias = nn.Parameter(torch.zeros(outputs))
        self.taps, self.stride, self.gap = taps, stride, gap
        reach = (taps - stride) * gap
        self.padding = (reach, 0) if causal else (reach // 2, reach // 2)

    def forward(self, x: Tensor) -> Tensor:
        weight = self.weight.unflatten(1, (1, self.taps, -1)).permute(0, 3, 1, 2)
        return conv2d(pad(x, self.padding), weight, self.bias, (1, self.stride), 0, (1, self.gap))


class Residual(Convolution):
    """A convolution whose result is added to its input."""

    def __init__(self, width: int, gap: int, causal: bool = False) -> None:
        super().__init__(width, width, gap=gap, causal=causal)
        self.weight.data *= 0.3

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(relu(x)) + x


class DetectorNetwork(nn.Module):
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

    def forward(self, signal: Tensor, local: Tensor, usual: Tensor) -> Tensor:
        """Turn (batch, leads, samples) and their levels by frame into (batch, beat | noise, frames).

        Each lead is seen twice. Against its local level it follows a change of amplitude at once,
        and against its usual level a pause stays quiet.
        """
        levels = torch.stack([local + usual / 50, local / 2 + usual], dim=1).clamp_min(1e-30)
        views = signal[:, None].unflatten(3, (-1, FRAME)) / levels[..., None]
        stronger = max_pool2d(
            self.lead(views.flatten(3)), (3, 1), (2, 1), (1, 0)
        )  # of 1 or 2 leads
        return self.rhythm(stronger)[:, :, 0]


def save_detector(detector: DetectorNetwork, path: Path) -> None:
    """Write the weights, at half precision."""
    with replacing(path) as draft:
        draft.write_bytes(save({k: w.half() for k, w in detector.state_dict().items()}, FORMAT))


def load_detector(path: Path = WEIGHTS) -> DetectorNetwork:
    """Read a detector, by default the one in the package."""
    with safe_open(path, "pt") as file, torch.random.fork_rng(devices=[]):
        if file.metadata() != FORMAT:
            raise FedEcgError(f"{path} is no beat detector of this version; reinstall fed-ecg")
        detector = DetectorNetwork()
        detector.load_state_dict({name: file.get_tensor(name) for name in file.offset_keys()})
    return detector.requires_grad_(False)
