"""A whole recording, from its raw signal to labelled beats."""

from collections.abc import Callable
from functools import partial

from fed_ecg.analysis.classify import classify
from fed_ecg.analysis.result import Analysis
from fed_ecg.beats.features.sets import BLOCK_BEATS
from fed_ecg.beats.prepare import prepare
from fed_ecg.beats.storage import in_memory
from fed_ecg.model.model import ModelSource, as_model, model_name
from fed_ecg.parallel import beside
from fed_ecg.recordings.fingerprints import signal_digests
from fed_ecg.recordings.formats import Source, as_recording
from fed_ecg.recordings.recording import Beats


def analyze(
    source: Source, fs: float | None = None, lead: str | None = None, model: ModelSource = None
) -> Analysis:
    """Find and classify the beats of a recording, and name its rhythms.

    Parameters
    ----------
    source
        The path of a WFDB, EDF, BDF or text file, or an array of shape (samples,) or
        (samples, leads). Samples may be in any unit, with NaN where one is missing. A recording
        lasts from 2 seconds to 14 days.
    fs
        The sampling rate in Hz, from 100 to 2,000. It is needed unless the file states it.
    lead
        The main lead's name, or its number from 1. By default MLII, else II, else the first ECG.
    model
        A model or its file. By default, the one in the package.

    Returns
    -------
    Analysis
        Each beat's time in seconds and its class, the episodes and the finding, the unreadable time
        and the cleaned signal.

    Raises
    ------
    FedEcgError
        If the recording or the model can't be read. A recording with no heartbeat is no error.

    Notes
    -----
    The classes are those of ANSI/AAMI EC57, except that escape beats count as N. A paced beat is Q,
    and so is one that only looks ectopic, as it has faded, is partly lost or is likely noise. VF has
    no beats. It needs no torch, and uses every core on a long recording.

    Examples
    --------
    >>> analysis = analyze("mitdb/100")
    >>> analysis.beats.times, analysis.beats.classes
    """
    classifier, recording = as_model(model), in_memory(as_recording(source, fs, lead))
    prepared = prepare(recording, classifier.features)
    origin: Callable[[], tuple[str, ...]] = partial(signal_digests, recording)
    if len(prepared.times) <= BLOCK_BEATS:  # then features leave a core idle
        origin = beside(origin)
    probabilities, named, impression = classify(classifier, prepared)
    rows = slice(None) if named.is_beat.all() else named.is_beat  # a slice copies nothing
    return Analysis(
        name=recording.name,
        fs=recording.fs,
        leads=recording.leads,
        signal=prepared.signal,
        beats=Beats(prepared.times, named.classes)[rows],
        probabilities=probabilities[rows],
        unreadable=named.unreadable,
        named=named.episodes,
        impression=impression,
        model_name=model_name(model, classifier),
        origin=origin(),
        start=recording.start,
    )
