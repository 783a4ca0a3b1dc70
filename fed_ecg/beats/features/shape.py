"""Each beat's shape, against the patient's own ordinary beat."""

import numpy as np

from fed_ecg.beats.series import mean_around, median, quantile, shifted, squashed
from fed_ecg.beats.windows import WILD, upright_scale
from fed_ecg.recordings.recording import Floats

# Samples at 180 Hz from the centre of the QRS complex, denser where the signal is faster.
OFFSETS = np.r_[-60:-18:3, -18:22:2, 22:80:4]
QRS = (OFFSETS >= -14) & (OFFSETS <= 16)
WAVES = {"P": (OFFSETS > -50) & (OFFSETS < -12), "QRS": QRS, "T": OFFSETS > 16}

# Levels are logarithms of an RMS. A residual is the level of a wave minus the local template's.
CONTRASTS = (
    *("residual", "residual_vs_nearby"),
    *(f"{beat}_residual_vs_noise" for beat in ("previous", "own", "next")),
    *(f"distance_to_{other}" for other in ("overall", "previous", "next")),
    *(f"{beat}_correlation" for beat in ("previous", "own", "next")),
    *("correlation_nearby", "correlation_with_overall", "level_vs_local", "local_vs_nearby_noise"),
)
COLUMNS = (
    *(f"minus_local_at_{offset:+}" for offset in OFFSETS),
    *(f"{wave}_{contrast}" for wave in WAVES for contrast in CONTRASTS),
    *("width", "local_width", "steepness_vs_local", "present"),
)
LEAD_SIZE = len(COLUMNS)
# The waves as they are, for the rhythm network: a beat's own, and the template's up to its QRS.
ATRIAL = slice(0, 20)  # of OFFSETS
OUTLINE_COLUMNS = (
    *(f"own_at_{offset:+}" for offset in OFFSETS),
    *(f"local_at_{offset:+}" for offset in OFFSETS[ATRIAL]),
)

EARLY = -0.05  # the lateness below which a beat counts a tenth in the templates
OVERALL_WEIGHT = 0.02  # in the local template, against 1 for ordinary beats all around
AROUND = np.array([-1, 0, 1])
GAIN = 6  # a sample's column is linear up to a sixth of the QRS complex, and logarithmic beyond


def _detrending(wave: np.ndarray) -> Floats:
    """Return the matrix that cuts a wave out of a window and takes away the straight line under it."""
    line = np.vander(OFFSETS[wave], 2)
    return np.eye(len(OFFSETS))[:, wave] @ (np.eye(len(line)) - line @ np.linalg.pinv(line))


# A window times SPLIT gives its waves side by side, and then the slopes of its QRS complex, as it is
# and detrended. A row of products of those, times MEAN, gives the mean over each of these parts.
_PARTS = [*map(_detrending, WAVES.values())]
_PARTS += [np.diff(np.eye(len(OFFSETS))[:, QRS]), np.diff(_detrending(QRS))]
_SIZES = np.array([part.shape[1] for part in _PARTS])
SPLIT = np.hstack(_PARTS, dtype=np.float32)
MEAN = np.repeat(np.diag(1 / _SIZES), _SIZES, axis=0).astype(np.float32)
COMPLEX, SLOPE, DETRENDED_SLOPE = 1, 3, 4  # among the parts


def shape_features(windows: Floats, lateness: Floats) -> tuple[Floats, Floats]:
    """Describe (beats, leads, OFFSETS) windows by each lead's COLUMNS, and return its outline."""
    windows = windows - np.sort(windows)[..., len(OFFSETS) // 2, None]
    on_time = lateness >= min(EARLY, float(quantile(lateness, 0.85)))
    overall = _ordinary_beat(windows[on_time])
    scale = upright_scale(overall[:, QRS])
    windows, overall = np.minimum(np.maximum(windows * scale, -WILD), WILD), overall * scale
    beat, overall_parts = _times(windows, SPLIT), overall @ SPLIT

    # The local template follows posture and rate. It averages the ordinary beats nearby.
    from_overall = _mean_square(beat - overall_parts)
    distance = from_overall[..., COMPLEX].mean(axis=1)
    weight = np.exp(-distance / (4 * median(distance[on_time]) + 0.002))
    weight = np.where(on_time, weight, weight / 10)[:, None, None]
    weight_nearby = mean_around(weight)
    local = mean_around(windows * weight) + OVERALL_WEIGHT * overall
    local /= weight_nearby + OVERALL_WEIGHT
    template = _times(local, SPLIT)

    own_power, local_power = _mean_square(beat), _mean_square(template)
    own_level, local_level = _level(own_power), _level(local_power)
    residual = _level(_mean_square(beat - template))
    noise, noise_nearby = median(residual), mean_around(residual * weight) / (weight_nearby + 1e-6)
    likeness = _correlation(beat * template, own_power * local_power)
    from_previous = _mean_square(beat - shifted(beat, -1))
    from_next = np.concatenate([from_previous[1:], from_previous[:1]])  # 0 at either end
    contrasts = np.array(
        [
            (residual + 3) / 2,
            residual - noise_nearby,
            *(shifted(residual, AROUND) - noise),
            *(_level(np.array([from_overall, from_previous, from_next])) - noise),
            *shifted(likeness, AROUND),
            mean_around(likeness),
            _correlation(beat * overall_parts, own_power * _mean_square(overall_parts)),
            own_level - local_level,
            local_level - noise_nearby,
        ]
    )

    features = np.ones((*windows.shape[:2], LEAD_SIZE), np.float32)
    features[..., : len(OFFSETS)] = squashed(GAIN * (windows - local))
    by_wave = contrasts[..., : len(WAVES)].transpose(1, 2, 3, 0)
    features[..., len(OFFSETS) : -4] = by_wave.reshape(*windows.shape[:2], -1)
    for column, level in ((-4, own_level), (-3, local_level)):
        features[..., column] = 3 * (level[..., COMPLEX] - level[..., DETRENDED_SLOPE] - 0.7)
    features[..., -2] = own_level[..., SLOPE] - local_level[..., SLOPE]
    return features, np.concatenate([windows, local[..., ATRIAL]], axis=2)


def _ordinary_beat(windows: Floats) -> Floats:
    """Return the mean of the half of the beats that lie nearest to the median beat."""
    complexes = windows[..., QRS].reshape(len(windows), -1)
    offsets = complexes - median(complexes[:: max(1, len(windows) // 300)])
    distance = np.vecdot(offsets, offsets)
    return windows[distance <= median(distance)].mean(axis=0)


def _times(rows: Floats, matrix: Floats) -> Floats:
    """As one product, which is far faster than one for each beat."""
    return (rows.reshape(-1, len(matrix)) @ matrix).reshape(*rows.shape[:-1], -1)


def _mean_square(parts: Floats) -> Floats:
    return _times(parts * parts, MEAN)


def _level(mean_square: Floats) -> Floats:
    return np.log(mean_square + 1e-5) / 2


def _correlation(products: Floats, powers: Floats) -> Floats:
    return _times(products, MEAN) / np.sqrt(powers + (1e-8 / _SIZES**2).astype(np.float32))
