"""Train the beat detector on DS1 and svdb.

python -m fed_ecg.beats.detection.training --data MITDB --svdb DIR --noise DIR --out FILE
"""

from pathlib import Path
from typing import Annotated

import numpy as np
import torch
import typer
from torch import Tensor
from torch.nn.functional import binary_cross_entropy_with_logits, conv1d

from fed_ecg.beats.cleaning import RATE, clean_recording
from fed_ecg.beats.detection.evidence import local_level
from fed_ecg.beats.detection.examples import AnnotatedLeads, ExampleSource
from fed_ecg.beats.detection.network import DetectorNetwork, save_detector
from fed_ecg.recordings.annotations import CLASS_OF_SYMBOL, read_annotations
from fed_ecg.recordings.databases import DS1
from fed_ecg.recordings.recording import Floats, N
from fed_ecg.recordings.wfdb_records import read_wfdb

NOISES = ("em", "em", "ma", "bw")  # electrode motion looks most like beats, so it counts twice
TRAINING_NOISE_SECONDS = 1080  # the rest of each noise recording is kept for testing
FLUTTER_WAVE = "!"  # found as a beat, so that ventricular flutter never reads as a pause
BATCH = 24


def read_patient(path: Path) -> AnnotatedLeads:
    """Read and clean an annotated two-lead record."""
    recording = read_wfdb(path)
    leads = clean_recording(recording).T
    marks = read_annotations(path.with_suffix(".atr"))
    samples = np.rint(marks.sample * RATE / recording.fs).astype(int)
    is_beat = np.isin(marks.symbol, [*CLASS_OF_SYMBOL, FLUTTER_WAVE])
    is_normal = np.array([CLASS_OF_SYMBOL.get(symbol) == N for symbol in marks.symbol])
    usual = np.median(local_level(leads[:, : 1800 * RATE]), axis=1, keepdims=True)
    return AnnotatedLeads(leads / usual, samples[is_beat], samples[is_beat & ~is_normal])


def read_noise(path: Path) -> Floats:
    """Read and clean the training part of a noise recording."""
    return clean_recording(read_wfdb(path))[: TRAINING_NOISE_SECONDS * RATE].T


def loss_of(logits: Tensor, targets: Tensor) -> Tensor:
    """Score each frame, and the number of beats around it, which forgives a slight shift."""
    beat, noise = binary_cross_entropy_with_logits(logits, targets, reduction="none").mean((0, 2))
    surplus = logits[:, :1].sigmoid() - targets[:, :1]
    miscount = conv1d(surplus, torch.hann_window(9, periodic=False)[None, None], padding=4)
    return beat + 0.2 * noise + miscount.square().mean()


def train(examples: ExampleSource, steps: int, seed: int) -> DetectorNetwork:
    """Fit a new detector, with Muon for the inner weights and Adam for the rest."""
    torch.manual_seed(seed)
    detector = DetectorNetwork()
    inner = [weight for weight in detector.parameters() if weight.ndim == 2][:-1]
    rest = [weight for weight in detector.parameters() if weight not in set(inner)]
    optimisers = [
        torch.optim.Muon(inner, lr=0.008, weight_decay=0.02),
        torch.optim.Adam(rest, lr=0.002),
    ]
    schedules = [
        torch.optim.lr_scheduler.LambdaLR(o, lambda step: min((step + 1) / 50, 1 - step / steps))
        for o in optimisers
    ]
    average = 0.0
    for step in range(1, steps + 1):
        drawn = [examples.draw() for _ in range(BATCH)]
        leads, usual, targets = (
            np.stack(part, dtype=np.float32) for part in zip(*drawn, strict=True)
        )
        local = np.stack([local_level(example) for example in leads])
        with torch.autocast("cpu", torch.bfloat16):
            logits = detector(*map(torch.from_numpy, (leads, local, usual))).float()
        loss = loss_of(logits, torch.from_numpy(targets))
        detector.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(detector.parameters(), 0.5)
        for optimiser, schedule in zip(optimisers, schedules, strict=True):
            optimiser.step()
            schedule.step()
        average += loss.item() / 500
        if step % 500 == 0:
            print(f"step {step}: loss {average:.4f}", flush=True)
            average = 0.0
    return detector


def main(
    data: Annotated[Path, typer.Option(help="The MIT-BIH Arrhythmia Database.")],
    svdb: Annotated[Path, typer.Option(help="The MIT-BIH Supraventricular Arrhythmia Database.")],
    noise: Annotated[Path, typer.Option(help="The MIT-BIH Noise Stress Test Database.")],
    out: Annotated[Path, typer.Option(help="The weights to write.")],
    hold_out: Annotated[str, typer.Option(help="Records to leave out, separated by commas.")] = "",
    steps: int = 10_000,
    seed: int = 0,
) -> None:
    """Train the beat detector on DS1 and svdb."""
    records = [data / name for name in DS1] + sorted(svdb.glob("*.hea"))
    patients = [read_patient(path) for path in records if path.stem not in hold_out.split(",")]
    examples = ExampleSource(patients, [read_noise(noise / name) for name in NOISES], seed)
    save_detector(train(examples, steps, seed), out)


if __name__ == "__main__":
    typer.run(main)
