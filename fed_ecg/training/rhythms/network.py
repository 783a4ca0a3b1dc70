"""The rhythm network. One stream reads beats in sequence, and one the waves, as VF has no beats.

Within it, tensors are (batch, channels, leads, time), as the detector's are.
"""

from itertools import pairwise

import torch
from torch import Tensor, nn
from torch.nn.functional import avg_pool2d, pad, relu

from fed_ecg.beats.detection.network import Convolution, Residual
from fed_ecg.beats.features.rhythm import COLUMNS as TIMING_COLUMNS
from fed_ecg.beats.features.rhythm import INTERVAL_GAIN, INTERVAL_SHIFT
from fed_ecg.beats.features.sets import OUTLINED
from fed_ecg.beats.features.shape import LEAD_SIZE, OUTLINE_COLUMNS
from fed_ecg.model.rhythms import Kind, Rhythm, Wave
from fed_ecg.recordings.recording import FINDINGS

OUTLINE_SIZE, TIMING_SIZE = len(OUTLINE_COLUMNS), len(TIMING_COLUMNS)
BEAT_GAPS, AROUND = (1, 1, 2, 4, 8, 16), 20  # of the convolutions; beats either side in a mean
USUAL_LOG_BEATS = 3.5  # of a strip
RATE_LIMITS, LIMIT_WIDTH = (50, 60, 100), 2  # beats a minute
PACE_SIZE = len(RATE_LIMITS) + 3
LEVEL_REACH, EARLIER_TICKS = 5, 45  # over which a lead's level, and its level before, are taken
LEAST_LEVEL = 1 / 20  # of the earlier one, so that a heart that has stopped stays quiet


class RhythmNetwork(nn.Module):
    """Each stream has a base, which can be shared, and a head."""

    def __init__(self, width: int = 64, wave_width: int = 48) -> None:
        super().__init__()
        self.base = nn.ModuleDict({"beats": BeatBase(width), "waves": WaveBase(wave_width)})
        self.head = nn.ModuleDict(
            {"beats": BeatHead(width), "waves": _dense(wave_width, len(Wave))}
        )

    def forward(self, stream: str, inputs: Tensor, present: Tensor | None = None) -> list[Tensor]:
        """Return logits: of each tick's Wave, or of each beat's Kind and Rhythm and their finding.

        `present` is (batch, beats), and 0 where a sequence is padded.
        """
        if stream == "waves":
            return [_by_step(self.head[stream](self.base[stream](inputs)))]
        present = (torch.ones_like(inputs[..., 0]) if present is None else present)[:, None, None]
        beats = self.base[stream](inputs, present)
        return self.head[stream](beats, present, _pace(inputs, present))


class BeatBase(nn.Module):
    """Describes each beat by its leads and timing, and then by some 50 beats either side of it."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.lead = _dense(LEAD_SIZE + OUTLINE_SIZE, width, width // 2)
        self.shape = _dense(width, width)
        self.timing = _dense(TIMING_SIZE, width, width)
        self.context = nn.ModuleList(Residual(width, gap) for gap in BEAT_GAPS)
        self.around = _dense(width, width)

    def forward(self, features: Tensor, present: Tensor) -> Tensor:
        """Take (batch, beats, columns) of OUTLINED features, or their timing's columns alone."""
        beats = self._each(features[:, None])
        present = present.to(beats.dtype)
        beats = beats * present
        for index, layer in enumerate(self.context):
            if index == len(BEAT_GAPS) // 2:
                beats = beats + self.around(_mean_nearby(relu(beats), present, AROUND)) * present
            beats = layer(beats) * present
        return relu(beats)

    def _each(self, rows: Tensor) -> Tensor:
        if rows.shape[3] == TIMING_SIZE:
            return self.timing(_channels_first(rows))
        sizes = [LEAD_SIZE, LEAD_SIZE, TIMING_SIZE, OUTLINE_SIZE, OUTLINE_SIZE]
        main, second, timing, main_outline, second_outline = rows.split(sizes, 3)
        has_signal, has_second = main[..., -1:], second[..., -1:] > 0
        main, second = torch.cat([main, main_outline], 3), torch.cat([second, second_outline], 3)
        leads = torch.cat([main, torch.where(has_second, second, main)], 1)  # one stands for both
        main, second = relu(self.lead(_channels_first(leads))).split(1, 2)
        shape = self.shape(torch.cat([main + second, (main - second).abs()], 1))
        return self.timing(_channels_first(timing)) + shape * _channels_first(has_signal)


class BeatHead(nn.Module):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.each = _dense(width, width, len(Kind) + len(Rhythm))
        self.finding = _dense(2 * width + PACE_SIZE, width, len(FINDINGS))

    def forward(self, beats: Tensor, present: Tensor, pace: Tensor) -> list[Tensor]:
        mean = beats.sum(3, keepdim=True) / present.sum(3, keepdim=True)
        finding = self.finding(torch.cat([mean, beats.amax(3, keepdim=True), pace], 1))
        return [*_by_step(self.each(beats)).split([len(Kind), len(Rhythm)], 2), finding.flatten(1)]


class WaveBase(nn.Module):
    """Reads each lead with the same weights, then both together: 9 s back and 2.5 s ahead."""

    def __init__(self, width: int) -> None:
        super().__init__()
        self.lead = nn.Sequential(
            Convolution(1, 32, taps=12, stride=4),
            Residual(32, gap=1),
            nn.ReLU(),
            Convolution(32, 32, taps=4, stride=2),
            Residual(32, gap=1),
            nn.ReLU(),
            Convolution(32, width, taps=4, stride=2),
        )
        self.level = Convolution(1, width, taps=1)
        self.cycles = nn.Sequential(Residual(width, gap=1), Residual(width, gap=2), nn.ReLU())
        self.both = nn.Sequential(
            Convolution(2 * width, width, taps=1),
            Residual(width, gap=3),
            Residual(width, gap=5, causal=True),
            Residual(width, gap=11, causal=True),
            Residual(width, gap=1),
            nn.ReLU(),
        )

    def forward(self, waves: Tensor) -> Tensor:
        """Take (batch, leads, ticks, samples) in any unit."""
        size = waves.abs().mean(3)[:, None]
        level = _mean_nearby(size, torch.ones_like(size), LEVEL_REACH).clamp_min(1e-20)
        padded = pad(level, (EARLIER_TICKS - 1, 0, 0, 0), "replicate")
        earlier = avg_pool2d(padded, (1, EARLIER_TICKS), 1)
        level = level + LEAST_LEVEL * earlier
        leads = self.lead((waves[:, None] / (2 * level[..., None])).flatten(3))
        leads = self.cycles(leads + self.level((level / earlier).log()))
        return self.both(torch.cat([leads.amax(2, keepdim=True), leads.amin(2, keepdim=True)], 1))


def _pace(features: Tensor, present: Tensor) -> Tensor:
    """Sum up a sequence's rate. People call a strip slow or fast by sharp limits."""
    column = (TIMING_COLUMNS if features.shape[2] == TIMING_SIZE else OUTLINED.columns).index
    logs = (features[..., column("own_interval")][:, None, None] - INTERVAL_SHIFT) / INTERVAL_GAIN
    count = present.sum(3, keepdim=True)
    rate = 60 * count / (logs.exp() * present).sum(3, keepdim=True)
    limits = [2 * torch.tanh((rate - limit) / LIMIT_WIDTH) for limit in RATE_LIMITS]
    extremes = [(sign * logs - 10 * (1 - present)).amax(3, keepdim=True) for sign in (2, -2)]
    return torch.cat([*limits, *extremes, count.log() - USUAL_LOG_BEATS], 1)


def _dense(*widths: int) -> nn.Module:
    """Return layers that see one step at a time, with an activation between each two."""
    layers = (Convolution(*pair, taps=1) for pair in pairwise(widths))
    return nn.Sequential(*(part for layer in layers for part in (nn.ReLU(), layer)))[1:]


def _mean_nearby(steps: Tensor, present: Tensor, reach: int) -> Tensor:
    window = (1, 2 * reach + 1), 1, (0, reach)
    return avg_pool2d(steps, *window) / (avg_pool2d(present, *window) + 1e-3)


def _channels_first(rows: Tensor) -> Tensor:
    return rows.permute(0, 3, 1, 2)


def _by_step(logits: Tensor) -> Tensor:
    return logits[:, :, 0].transpose(1, 2)
