"""Each beat's shape, against the patient's own ordinary beat."""

from functools import cache

import numpy as np

from fed_ecg.beats.series import mean_around, shifted
from fed_ecg.beats.windows import upright_scale
from fed_ecg.recordings.recording import Floats

# Samples at 180 Hz from the centre of the QRS complex, denser where the signal is faster.
OFFSETS = np.r_[-60:-18:3, -18:22:2, 22:80:4]
QRS = (OFFSETS >= -14) & (OFFSETS <= 16)
WAVES = {"P": (OFFSETS > -50) & (OFFSETS < -12), "QRS": QRS, "T": OFFSETS > 16}
LEAD_SIZE = len(OFFSETS) + 3 * 15 + 4


def shape_features(windows: Floats, lateness: Floats) -> Floats:
    """Describe (beats, leads, OFFSETS) windows by LEAD_SIZE features a lead; the last is always 1."""
    windows = windows - np.sort(windows)[..., len(OFFSETS) // 2, None]
    on_time = lateness >= np.minimum(-0.05, np.quantile(lateness, 0.85))
    overall = _ordinary_beat(windows[on_time])
    scale = upright_scale(overall[:, QRS])
    windows, overall = windows * scale, overall * scale

    # The local template follows posture and rate. It averages the ordinary beats nearby.
    distance = (_wave(windows - overall, "QRS") ** 2).mean(axis=(1, 2))
    weight = np.exp(-distance / (4 * np.median(distance[on_time]) + 0.002))
    weight = np.where(on_time, weight, weight / 10)[:, None]
    local = mean_around(windows * weight[..., None]) + 0.02 * overall
    local /= mean_around(weight)[..., None] + 0.02

    measures = [
        measure
        for part in WAVES
        for measure in _contrasts(weight, *(_wave(x, part) for x in (windows, local, overall)))
    ]
    steepness = _level(np.diff(windows[..., QRS])) - _level(np.diff(local[..., QRS]))
    complexes = _wave(windows, "QRS"), _wave(local, "QRS")
    widths = [3 * (_level(each) - _level(np.diff(each)) - 0.7) for each in complexes]
    scalars = np.stack([*measures, *widths, steepness, np.ones_like(steepness)], axis=2)
    return np.concatenate([np.arcsinh(6 * (windows - local)), scalars], 2)


def _ordinary_beat(windows: Floats) -> Floats:
    """Return the mean of the half of the beats that lie nearest to the median beat."""
    median = np.median(windows[:: max(1, len(windows) // 300)], axis=0)
    distance = ((windows - median)[..., QRS] ** 2).sum(axis=(1, 2))
    return windows[distance <= np.median(distance)].mean(axis=0)


def _contrasts(weight: Floats, beat: Floats, local: Floats, overall: Floats) -> list[Floats]:
    """Compare one wave of each beat with the templates and the neighbours, in units of the noise."""
    residual = _level(beat - local)
    noise = np.median(residual, axis=0)
    noise_nearby = mean_around(residual * weight) / (mean_around(weight) + 1e-6)
    likeness = _correlation(beat, local)
    others = (overall, shifted(beat, -1), shifted(beat, 1))
    return [
        (residual + 3) / 2,
        residual - noise_nearby,
        *(shifted(residual, k) - noise for k in (-1, 0, 1)),
        *(_level(beat - other) - noise for other in others),
        *(shifted(likeness, k) for k in (-1, 0, 1)),
        mean_around(likeness),
        _correlation(beat, overall),
        _level(beat) - _level(local),
        _level(local) - noise_nearby,
    ]


def _wave(windows: Floats, part: str) -> Floats:
    """Cut out one wave and take away the straight line under it."""
    flat = windows.reshape(-1, len(OFFSETS)) @ _detrending(part)
    return flat.reshape(*windows.shape[:-1], -1)


@cache
def _detrending(part: str) -> Floats:
    line = np.vander(OFFSETS[WAVES[part]], 2)
    residual = np.eye(len(line)) - line @ np.linalg.pinv(line)
    return (np.eye(len(OFFSETS))[:, WAVES[part]] @ residual).astype(np.float32)


def _dot(a: Floats, b: Floats) -> Floats:
    return np.einsum("...i,...i->...", a, b)


def _level(wave: Floats) -> Floats:
    """Return the logarithm of the root mean square."""
    return np.log(_dot(wave, wave) / wave.shape[-1] + 1e-5) / 2


def _correlation(a: Floats, b: Floats) -> Floats:
    return _dot(a, b) / np.sqrt(_dot(a, a) * _dot(b, b) + 1e-8)
