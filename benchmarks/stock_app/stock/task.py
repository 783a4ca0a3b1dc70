"""Data, network and training, in the style of Flower's PyTorch quickstart."""

from functools import cache

import neurokit2
import numpy as np
import torch
import wfdb
from scipy.ndimage import uniform_filter1d
from torch import nn
from torch.utils.data import DataLoader, RandomSampler, TensorDataset

GROUPS = ("NLRBej", "AaJSn", "VrE", "F", "/fQ?")
CLASS = {symbol: index for index, group in enumerate(GROUPS) for symbol in group}


class Net(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.base = nn.Sequential(
            *(nn.Linear(304, 256), nn.ReLU(), nn.Linear(256, 128), nn.ReLU()),
            *(nn.Linear(128, 64), nn.ReLU()),
        )
        self.head = nn.Sequential(
            nn.Linear(64, 32), nn.ReLU(), nn.Linear(32, 16), nn.ReLU(), nn.Linear(16, 5)
        )

    def forward(self, features: torch.Tensor) -> torch.Tensor:
        return self.head(self.base(features))


@cache  # for the life of a process, as the quickstart keeps its dataset
def load_data(record: str) -> tuple[TensorDataset, TensorDataset]:
    """Return the beats of the first five minutes, and the rest."""
    raw = wfdb.read_record(record, layout="uniform", channel_names=["MLII"]).signals.values
    signal = neurokit2.ecg_clean(raw[:, 0], sampling_rate=360)
    marks = wfdb.read_annotations(record, annotator="atr")
    beats = [(at, CLASS[s]) for at, s in zip(marks.sample, marks.symbol, strict=True) if s in CLASS]
    peaks, classes = np.array(beats).T
    windows = signal.take(peaks[:, None] + np.arange(-100, 200), mode="clip")
    qrs = np.median(windows[:, 70:130], axis=0)
    windows *= (1 if qrs.max() >= -qrs.min() else -1) / np.ptp(qrs)
    rr = np.pad(np.diff(peaks) / 360, 1, mode="edge").clip(0.15, 3)
    rhythm = [rr[:-1], rr[1:], uniform_filter1d(rr[:-1], 11), np.full(len(peaks), rr.mean())]
    x, y = torch.tensor(np.column_stack([windows, *rhythm])).float(), torch.tensor(classes)
    early = torch.tensor(peaks < 300 * 360)
    return TensorDataset(x[early], y[early]), TensorDataset(x[~early], y[~early])


def train(net: Net, data: TensorDataset, epochs: int, rate: float) -> None:
    optimiser = torch.optim.Adam([p for p in net.parameters() if p.requires_grad], rate)
    sampler = RandomSampler(data, num_samples=epochs * len(data))  # full batches, as ours are
    for features, classes in DataLoader(data, min(256, len(data)), sampler=sampler):
        optimiser.zero_grad()
        surprise = nn.functional.cross_entropy(net(features), classes, reduction="none")
        ((1 - (-surprise).exp()) ** 2 * surprise).mean().backward()
        optimiser.step()


@torch.no_grad()
def count_errors(net: Net, data: TensorDataset) -> int:
    return sum(int((net(x).argmax(1) != y).sum()) for x, y in DataLoader(data, 256))
