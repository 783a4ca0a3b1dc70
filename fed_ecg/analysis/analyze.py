"""A whole recording, from its raw signal to labelled beats."""

from fed_ecg.analysis.classify import beat_probabilities, with_q_rules
from fed_ecg.analysis.result import Analysis
from fed_ecg.beats.cleaning import even_spans
from fed_ecg.beats.prepare import prepare
from fed_ecg.cache import digest
from fed_ecg.model.model import ModelSource, as_model, model_name
from fed_ecg.parallel import streamed
from fed_ecg.recordings.formats import Source, as_recording
from fed_ecg.recordings.gaps import is_blank
from fed_ecg.recordings.recording import Beats, Recording


def analyze(
    source: Source, fs: float | None = None, lead: str | None = None, model: ModelSource = None
) -> Analysis:
    """Find and classify the beats of a recording.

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
        Each beat's time in seconds and its class, the unreadable time and the cleaned signal.

    Raises
    ------
    FedEcgError
        If the recording or the model can't be read. A recording with no heartbeat is no error.

    Notes
    -----
    The classes are those of ANSI/AAMI EC57, except that escape beats count as N. A beat that only
    looks ectopic, because it is paced, has faded or is partly lost, is Q. It needs no torch, and
    uses every core on a long recording.

    Examples
    --------
    >>> analysis = analyze("mitdb/100")
    >>> analysis.beats.times, analysis.beats.classes
    """
    classifier, recording = as_model(model), as_recording(source, fs, lead)
    prepared = prepare(recording, classifier.features)
    probabilities = beat_probabilities(classifier, prepared)
    classes = with_q_rules(prepared, prepared.times, probabilities.argmax(axis=1))
    return Analysis(
        name=recording.name,
        fs=recording.fs,
        leads=recording.leads,
        signal=prepared.signal,
        beats=Beats(prepared.times, classes),
        probabilities=probabilities,
        unreadable=prepared.unreadable,
        model_name=model_name(model),
        origin=origin_of(recording),
    )


def origin_of(recording: Recording) -> tuple[str, ...]:
    """Identify each lead that varies by its samples, for outputs to know their recording by."""

    def block(span: range) -> list[tuple[str, bool]]:
        leads = recording.read(span.start, span.stop).T.copy()
        return [(digest(span, lead), bool((abs(lead[1:] - lead[:-1]) > 0).any())) for lead in leads]

    spans = even_spans(recording.length, 2**18)
    blocks = streamed(block, (s for s in spans if not is_blank(recording, s.start, s.stop)))
    leads = list(zip(*blocks, strict=True))
    varying = [lead for lead in leads if any(varies for _, varies in lead)]
    return tuple(digest(round(recording.fs, 2), lead) for lead in varying or leads[:1])
