"""From prepared beats to their classes and rhythms, the same for a recording and a live buffer."""

from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from fed_ecg.analysis.episodes import Episodes
from fed_ecg.analysis.naming import Named, name_rhythms
from fed_ecg.analysis.result import STRIP_SECONDS
from fed_ecg.beats.cleaning import RATE, even_spans
from fed_ecg.beats.detection.heart import WAVE
from fed_ecg.beats.detection.quality import lost_edges
from fed_ecg.beats.features.sets import FEATURE_SETS, OUTLINED
from fed_ecg.beats.prepare import Prepared
from fed_ecg.beats.series import running_median
from fed_ecg.beats.storage import unload
from fed_ecg.beats.windows import cut
from fed_ecg.model.model import Model
from fed_ecg.model.prediction import predict
from fed_ecg.model.rhythms import Kind, Opinion, Rhythm, read_beats, read_finding
from fed_ecg.parallel import beside
from fed_ecg.recordings.recording import CLASSES, FINDINGS, F, Floats, Integers, N, Q, V

CLASSIFIER_WEIGHT = 0.4  # in the geometric mean of its probabilities and the rhythm network's
FEWEST_AF_BEATS = 8  # of a strip
HALF_QRS = 0.1  # seconds
FADED = 0.3  # of the height of the 30 beats around it
RULED_BEATS = 2000  # whose waves are cut out at once


class Classified(NamedTuple):
    probabilities: Floats  # (beats, classes)
    named: Named
    impression: str  # one of FINDINGS


def classify(model: Model, prepared: Prepared) -> Classified:
    """Classify the prepared beats, and name their rhythms."""
    probabilities, opinion, impression = judge(model, prepared)
    is_af = strip_is_af(prepared, impression)
    named = agreed(model, prepared, opinion, probabilities.argmax(axis=1), is_af)
    return Classified(probabilities, named, impression)


def strip_is_af(prepared: Prepared, impression: str) -> bool | None:
    """Tell whether a strip has AF, by its finding. Of a longer recording, this says nothing."""
    if len(prepared.signal) > STRIP_SECONDS * RATE:
        return None
    return impression == "AF" and len(prepared.times) >= FEWEST_AF_BEATS


def judge(model: Model, prepared: Prepared) -> tuple[Floats, Opinion, str]:
    """Run the networks: for each beat's probabilities, the rhythm network's own, and its finding."""
    times, size, shared = prepared.times, model.features.size, shares_features(model)

    def block(features: Floats) -> tuple[Opinion, Floats, Floats | None]:
        rhythm = beside(lambda: (read_beats(model, features), read_finding(model, features)))
        own = predict(model, features[:, :size]) if shared else None
        return *rhythm(), own

    # A week's blocks, if kept until they are joined, would double the memory.
    probabilities, kinds, rhythms = (
        np.empty((len(times), len(each)), np.float32) for each in (CLASSES, Kind, Rhythm)
    )
    apart, findings, done = prepared.map_features(partial(predict, model), times), [], 0
    for opinion, finding, own in outlined(prepared).map_features(block, times):
        rows = slice(done, done := done + len(opinion.kinds))
        probabilities[rows] = joined(model, next(apart) if own is None else own, opinion.kinds)
        kinds[rows], rhythms[rows] = opinion
        findings.append(finding)
    impression = FINDINGS[np.mean(findings, axis=0).argmax()] if findings else "noisy"
    return probabilities, Opinion(kinds, rhythms), impression


def shares_features(model: Model) -> bool:
    """Tell whether a classifier's features are the first columns of the rhythm network's."""
    return model.features is FEATURE_SETS["relative"]


def outlined(prepared: Prepared) -> Prepared:
    """Return the same beats, to be described as the rhythm network takes them."""
    return replace(prepared, feature_set=OUTLINED, feature_signal=prepared.signal)


def joined(model: Model, own: Floats, kinds: Floats) -> Floats:
    """Join a classifier's probabilities with those of the rhythm network that it was made with."""
    if not model.joins:
        return own
    both = own.copy()
    both[:, :Q] = own[:, :Q] ** CLASSIFIER_WEIGHT * kinds[:, :Q] ** (1 - CLASSIFIER_WEIGHT) + 1e-20
    both[:, :Q] *= (1 - own[:, Q:]) / both[:, :Q].sum(axis=1, keepdims=True)
    return both


def agreed(
    model: Model,
    prepared: Prepared,
    opinion: Opinion,
    calls: Integers,
    is_af: bool | None = None,
    since: float = 0,
    ventricular: Episodes | None = None,
) -> Named:
    """As `name_rhythms`, once the beats that only look ectopic, as faded or partly lost, are Q."""
    classes, times = calls.copy(), prepared.times
    for block in (slice(span.start, span.stop) for span in even_spans(len(times), RULED_BEATS)):
        if (is_wide := (classes[block] == V) | (classes[block] == F)).any():
            classes[block][is_wide & _faded(prepared.signal, times[block])] = Q
            unload(prepared.signal)
    if len(lost := lost_edges(prepared.unreadable)):
        is_cut = lost.searchsorted(times - HALF_QRS) != lost.searchsorted(times + HALF_QRS)
        classes[is_cut & (classes != N)] = Q
    return name_rhythms(model, prepared, opinion, classes, is_af, since, ventricular)


def _faded(cleaned: Floats, times: Floats) -> NDArray[np.bool_]:
    """Tell which beats are far smaller than those around them, as by a poor contact."""
    heights = np.ptp(cut(cleaned, np.rint(times * RATE).astype(int), WAVE), axis=2).max(axis=1)
    return heights < FADED * running_median(heights, 15, 15)
