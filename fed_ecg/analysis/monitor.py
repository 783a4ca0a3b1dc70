"""Classify beats as the samples arrive, with the steps that `analyze` takes."""

from collections.abc import Iterable, Iterator

import numpy as np
from numpy.typing import ArrayLike

from fed_ecg.analysis.classify import with_q_rules
from fed_ecg.analysis.updates import Reporter, Update
from fed_ecg.beats.cleaning import LARGEST
from fed_ecg.beats.detection.live import AHEAD, Settled
from fed_ecg.beats.detection.quality import FRAME_RATE
from fed_ecg.beats.stream import Stream
from fed_ecg.errors import FedEcgError
from fed_ecg.model.model import ModelSource, as_model
from fed_ecg.model.prediction import predict
from fed_ecg.recordings.recording import Floats, N, check_rate

MAX_DELAY = 3.0  # seconds of signal from a beat to its report
WAIT = int(MAX_DELAY * FRAME_RATE) - AHEAD - 1  # frames (2.1 s); the detector takes the rest
IDLE = 18  # frames (0.8 s) of a step while no beat is waiting, as in a pause


class Monitor:
    """Finds and classifies beats, and reports events, while the samples arrive.

    Parameters
    ----------
    fs
        The sampling rate in Hz, from 100 to 2,000.
    leads
        1 or 2. The main lead comes first.
    model
        A model or its file. By default, the one in the package.

    Raises
    ------
    FedEcgError
        If the rate, the number of leads or the model can't be used.

    Notes
    -----
    A beat is returned within 3 seconds of signal, and results don't depend on how the signal is cut
    into chunks. Unlike `analyze`, it knows the patient's ordinary beat and rhythm from the last 120
    beats alone, and sees only the next beat or two. It needs no torch.

    Examples
    --------
    >>> monitor = Monitor(fs=250)
    >>> for update in monitor.follow(sensor):
    ...     print(update)
    """

    def __init__(self, fs: float, leads: int = 1, model: ModelSource = None) -> None:
        check_rate(fs)
        if leads not in (1, 2):
            raise FedEcgError(f"a monitor takes 1 or 2 leads, not {leads}; put the main lead first")
        self.fs, self.leads, self.model = fs, leads, as_model(model)
        self._stream, self._reporter = Stream(fs, leads, self.model.features), Reporter()
        self._waiting = 0  # the last of the stream's beats, which have no class yet
        self._calls = np.empty(0, int)  # the likeliest classes of those before them
        self._finished = False

    def push(self, samples: ArrayLike) -> list[Update]:
        """Take the next samples.

        Parameters
        ----------
        samples
            Of shape (samples,) or (samples, leads), in any unit, with NaN where one is missing.

        Returns
        -------
        list of BeatUpdate and EventUpdate
            What these samples have made known, which is often nothing.
        """
        rows, updates = self._checked(samples), []
        while len(rows):
            size = self._stream.detector.lacking
            if settled := self._stream.push(rows[:size]):
                updates += self._step(settled)
            rows = rows[size:]
        return updates

    def finish(self) -> list[Update]:
        """Return the last beats and end the open events, once the signal has ended."""
        if self._finished:
            return []
        self._finished = True
        return self._step(self._stream.finish()) + self._reporter.finish()

    def follow(self, chunks: Iterable[ArrayLike]) -> Iterator[Update]:
        """Push each chunk as it comes, and finish after the last."""
        for chunk in chunks:
            yield from self.push(chunk)
        yield from self.finish()

    def _checked(self, samples: ArrayLike) -> Floats:
        if self._finished:
            raise FedEcgError("this monitor has finished; make a new one")
        try:
            rows = np.asarray(samples, float)
        except (TypeError, ValueError) as error:
            raise FedEcgError(f"the samples must be an array of numbers ({error})") from error
        if rows.size and rows.shape[1:] != (self.leads,) and (rows.ndim > 1 or self.leads > 1):
            raise FedEcgError(f"the chunk's shape is {rows.shape}; pass (samples, {self.leads})")
        return np.where(np.abs(rows) < LARGEST, rows, np.nan).reshape(-1, self.leads)

    def _step(self, settled: Settled) -> list[Update]:
        """Report the beats that have a next one or can wait no longer, and plan the next step.

        Each step costs much the same, so it is put off until a beat's report is due.
        """
        detector, times = self._stream.detector, self._stream.times
        updates = self._reporter.found(settled.times, settled.unreadable)
        self._waiting += len(settled.times)
        left = int(times[-1] * FRAME_RATE) + WAIT - detector.settled if self._waiting else 0
        still_waiting = int(left > 0 and not self._finished)
        if self._waiting > still_waiting:
            updates += self._classify(range(len(times) - self._waiting, len(times) - still_waiting))
        self._waiting, detector.step = still_waiting, left if still_waiting else IDLE
        return updates + self._reporter.lasting(detector.settled_seconds)

    def _classify(self, beats: range) -> list[Update]:
        recent, new = self._stream.recent(), slice(beats.start, beats.stop)
        probabilities = predict(self.model, recent.features(), new)
        self._calls = np.append(self._calls, probabilities.argmax(axis=1))[-beats.stop :]
        classes = self._calls[new]
        if (classes != N).any():  # only these may turn out to be Q
            classes = with_q_rules(recent, recent.times[: beats.stop], self._calls)[new]
        each = zip(self._stream.times[new].tolist(), classes.tolist(), probabilities, strict=True)
        return [
            update
            for time, kind, row in each
            for update in self._reporter.beat(time, kind, float(row[kind]))
        ]
