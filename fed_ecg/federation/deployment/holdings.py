"""A client's own files, and the cohort that they make: one patient's recording, or a site's folder."""

import logging
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from pathlib import Path
from shutil import rmtree

from fed_ecg.cache import digest, trim_cache
from fed_ecg.errors import FedEcgError
from fed_ecg.parallel import streamed
from fed_ecg.progress import log
from fed_ecg.recordings.folders import Filed, recordings_in
from fed_ecg.recordings.formats import WFDB_SIGNAL_FILES, read_recording
from fed_ecg.recordings.labels import read_labels
from fed_ecg.recordings.wfdb_records import record_stem
from fed_ecg.training.cohort import Cohort
from fed_ecg.training.labelled import LabelledRecording
from fed_ecg.training.labelling import usable_labels
from fed_ecg.training.lessons import Recipe

PROGRESS_SECONDS = 10


@dataclass
class PatientFiles:
    """One recording, of whose labels the first `minutes` count."""

    path: Path
    labels: str | Path
    minutes: float
    fs: float | None
    lead: str | None

    def stamp(self) -> str:
        """Return what changes when the files do."""
        suffixes, states = (".hea", f".{self.labels}", *WFDB_SIGNAL_FILES), []
        beside = (f"{record_stem(self.path)}{suffix}" for suffix in suffixes)
        for path in map(str, (self.path, self.labels, *beside)):
            with suppress(OSError):
                state = Path(path).stat()
                states.append((state.st_size, state.st_mtime_ns))
        return digest(states)

    def cohort(self, recipe: Recipe, lenient: bool) -> Cohort:
        trim_cache()  # each new state of the files leaves results behind
        recording = read_recording(self.path, self.fs, self.lead)
        labels = read_labels(self.labels, self.path, recording.fs)
        labels = usable_labels(recording, labels, self.minutes)
        features = recipe.config.architecture.features
        patient = LabelledRecording(recording, labels, features, use_cache=True)
        return Cohort.of_patient(patient, recipe)


@dataclass
class SiteFolder:
    """Any number of recordings, which may come and go. All their labels count."""

    path: Path
    fs: float | None
    lead: str | None
    cache: Path  # that is this client's alone
    files: list[Filed] | None = None  # as last listed
    said: set[str] = field(default_factory=set)

    def stamp(self) -> str:
        """Return what changes when the files do."""
        try:
            with self._saying_nothing_twice():
                return digest([file.stamp for file in recordings_in(self.path)])
        except FedEcgError as error:
            return digest(str(error), [file.path.exists() for file in self.files or ()])

    def cohort(self, recipe: Recipe, lenient: bool) -> Cohort:
        """Prepare what is new. If `lenient`, a file that can't be used is logged and left out."""
        with self._saying_nothing_twice():
            files = list(self._prepared(self._listed(lenient), recipe, lenient))
            cohort = Cohort.of_files(files, recipe, self.fs, self.lead)
            if not recipe.config.rhythms:
                _tell_of_unused_labels(files, cohort, recipe.config.name)
        self._delete_all_lessons_but(cohort)
        return cohort

    def _listed(self, lenient: bool) -> list[Filed]:
        try:
            self.files = recordings_in(self.path)
        except FedEcgError as error:
            if not lenient or self.files is None:
                raise
            log.warning(f"Taking up no new recording for now: {error}")
            self.files = [file for file in self.files if file.path.exists()]
        return self.files

    def _prepared(self, files: list[Filed], recipe: Recipe, lenient: bool) -> Iterator[Filed]:
        def is_usable(file: Filed) -> bool:
            try:
                Cohort.of_files([file], recipe, self.fs, self.lead)
            except Exception as error:  # half a file can upset a reader in any way
                if not lenient:
                    raise
                log.warning(f"Leaving out {file.path} until it changes: {error}")
                return False
            return True

        told = time.monotonic()
        for index, usable in enumerate(streamed(is_usable, files, ahead=100)):
            if time.monotonic() > told + PROGRESS_SECONDS:
                told = time.monotonic()
                log.info(f"Prepared {index + 1:,} of {len(files):,} recordings")
            if usable:
                yield files[index]

    def _delete_all_lessons_but(self, cohort: Cohort) -> None:
        """Those of a withdrawn recording are health data, as is a draft that a crash left."""
        kept = {each.path.name for each in (*cohort.taught, *cohort.held_out, *cohort.unlabelled)}
        for path in list(self.cache.glob("results/*")):
            if path.is_dir():
                rmtree(path)
            elif path.name not in kept:
                path.unlink()

    @contextmanager
    def _saying_nothing_twice(self) -> Iterator[None]:
        """Each look at the folder would repeat its warnings."""

        def is_new(record: logging.LogRecord) -> bool:
            was_said = (text := record.getMessage()) in self.said
            self.said.add(text)
            return not was_said

        log.addFilter(is_new)
        try:
            yield
        finally:
            log.removeFilter(is_new)


def _tell_of_unused_labels(files: list[Filed], cohort: Cohort, config: str) -> None:
    labelled = {str(x.path) for x in files if x.finding or x.alarm or x.label_files}
    if count := sum(each.name in labelled for each in cohort.unlabelled):
        log.warning(
            f"The labels of {count:,} recordings go unused: config {config} learns from labelled"
            " beats only. A federation that is set up with `--config sites` learns from findings,"
            " rhythms and alarms too"
        )
