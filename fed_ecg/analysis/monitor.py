"""Classify beats as the samples arrive, with the steps that `analyze` takes."""

from collections.abc import Iterable, Iterator
from itertools import islice

import numpy as np
from numpy.typing import ArrayLike

from fed_ecg.analysis.live import Namer, News, judge_latest
from fed_ecg.analysis.updates import Reporter, Update
from fed_ecg.beats.cleaning import LARGEST
from fed_ecg.beats.stream import Step, Stream
from fed_ecg.errors import FedEcgError
from fed_ecg.model.model import ModelSource, as_model
from fed_ecg.recordings.gaps import Gap
from fed_ecg.recordings.recording import Floats, check_rate

BATCH = 16  # steps, where a chunk holds so many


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
        self._namer = Namer(self.model)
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
        return self._reports(self._stream.push(self._checked(samples)))

    def skip(self, count: int) -> list[Update]:
        """Take so many missing samples. It costs next to nothing, however long the gap is."""
        self._check_open()
        if count < 0:
            raise FedEcgError(f"a gap can't have {count} samples; pass 0 or more")
        return self._reports(self._stream.skip(count))

    def finish(self) -> list[Update]:
        """Return the last beats and end the open events, once the signal has ended."""
        if self._finished:
            return []
        self._finished = True
        return self._reports(iter([self._stream.finish()])) + self._reporter.finish()

    def follow(self, chunks: Iterable[ArrayLike | Gap]) -> Iterator[Update]:
        """Push each chunk as it comes, skip each `Gap`, and finish after the last."""
        for chunk in chunks:
            yield from self.skip(chunk.samples) if isinstance(chunk, Gap) else self.push(chunk)
        yield from self.finish()

    def _check_open(self) -> None:
        if self._finished:
            raise FedEcgError("this monitor has finished; make a new one")

    def _checked(self, samples: ArrayLike) -> Floats:
        self._check_open()
        try:
            rows = np.asarray(samples, float)
        except (TypeError, ValueError) as error:
            raise FedEcgError(f"the samples must be an array of numbers ({error})") from error
        if rows.size and rows.shape[1:] != (self.leads,) and (rows.ndim > 1 or self.leads > 1):
            raise FedEcgError(f"the chunk's shape is {rows.shape}; pass (samples, {self.leads})")
        return np.where(np.abs(rows) < LARGEST, rows, np.nan).reshape(-1, self.leads)

    def _reports(self, steps: Iterator[Step]) -> list[Update]:
        """Take several steps through each stage in turn, whose code then stays in the CPU's cache."""
        updates = []
        while batch := list(islice(steps, BATCH)):
            judged = [judge_latest(self.model, step) for step in batch]
            for step, judgement in zip(batch, judged, strict=True):
                updates += self._report(step, self._namer.take(step, judgement))
        return updates

    def _report(self, step: Step, news: News) -> list[Update]:
        updates = self._reporter.found(step.settled.times, news.unreadable)
        for beat in news.beats:
            updates += self._reporter.beat(*beat)
        updates += self._reporter.named(news.lasting, news.ended)
        return updates + self._reporter.lasting(step.now)
