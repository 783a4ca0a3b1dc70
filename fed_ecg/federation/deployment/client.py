"""A deployed client: it reads its own files, and keeps its checkpoint on its own disk."""

from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from fed_ecg.cache import digest
from fed_ecg.config import Config
from fed_ecg.errors import FedEcgError
from fed_ecg.federation.aggregation import check_weights, flatten, unflatten
from fed_ecg.federation.checkpoint import Checkpoint
from fed_ecg.federation.deployment.folders import Bundle
from fed_ecg.federation.deployment.secure_sum import contribution
from fed_ecg.model.model import Model, Weights, load_model, save_model
from fed_ecg.progress import log

if TYPE_CHECKING:  # torch and scipy stay out of the key exchange
    from fed_ecg.federation.client import Client
    from fed_ecg.training.cohort import Cohort


class DeployedClient:
    """All that it reads and writes is named here, by the client's own command line."""

    def __init__(
        self,
        bundle: str | Path,
        recording: str | Path,
        labels: str | Path = "atr",
        minutes: float | None = None,
        fs: float | None = None,
        lead: str | None = None,
    ) -> None:
        self.bundle, self.recording, self.labels = Bundle(bundle), Path(recording), labels
        self.config = self.bundle.config
        self.minutes = self.config.patients.train_minutes if minutes is None else minutes
        self.fs, self.lead = fs, lead or self.config.patients.lead
        self.finished = False  # whether the bundle's model is known to come from these labels

    @cached_property
    def cohort(self) -> "Cohort":
        """Step c."""
        from fed_ecg.recordings.formats import read_recording
        from fed_ecg.recordings.labels import read_labels
        from fed_ecg.training.cohort import Cohort
        from fed_ecg.training.labelling import usable_labels

        recording = read_recording(self.recording, self.fs, self.lead)
        labels = read_labels(self.labels, self.recording, recording.fs)
        labels = usable_labels(recording, labels, self.minutes)
        return Cohort.of_one(recording, labels, self.config.architecture.features, use_cache=True)

    def prepare(self) -> None:
        """Do now what would hold up the first round, and fail now on input that can't be used."""
        import fed_ecg.federation.client  # noqa: F401

        self.cohort.practice(self.config.personal.remixes, self.config.seed)
        if not self.bundle.checkpoint.exists():
            return
        if "final" in (arrays := self._saved().arrays):  # the labels may have been corrected since
            self.finish(arrays["final"] if self.config.rounds.limit else None)
        elif self.bundle.model.exists():
            log.info(
                f"{self.bundle.model} does not say which labels it learnt from, so it is made"
                " again; the server must run with --stay for that"
            )

    def enrol(self, config: str, weights: Weights, trained_on: str) -> None:
        """Step b, unless this client has been through it before a restart."""
        if Config.model_validate_json(config) != self.config:
            raise FedEcgError(
                f"the server's config differs from {self.bundle.path / 'config.toml'}, the only one"
                " that this client runs; ask the operator for the server's config.toml"
            )
        public = Model(weights, self.config.architecture, self.config.personal, trained_on)
        origin = digest(flatten(weights))
        if not self.bundle.checkpoint.exists():
            start = Checkpoint({}, {"origin": origin, "recording": self._opening, "round": 0})
            (start | self._client(public).checkpoint()).write(self.bundle.checkpoint)
        elif Checkpoint.read(self.bundle.checkpoint).facts["origin"] != origin:
            raise FedEcgError(
                f"{self.bundle.checkpoint} grew from another public model than the server's;"
                " delete it to join afresh"
            )
        save_model(public, self.bundle.public)
        log.info("Joined the federation")

    def contribute(self, number: int, aggregate: np.ndarray) -> np.ndarray:
        """Steps d to f. A round that the server repeats gets the same vector, noise included."""
        saved = self._saved()
        last = saved.facts["round"]
        if not max(1, last) <= number <= self.config.rounds.limit:
            raise FedEcgError(f"the server asked for round {number} after round {last}")
        if number == last:
            return saved.arrays["sent"]
        client = self._resumed(saved)
        received = self._base(aggregate, client)
        settled = number > 1 and client.take_in(received) < self.config.rounds.threshold
        vector = contribution(client.train(number), received, client.weight, settled, self.config)
        sent = Checkpoint({"sent": vector}, saved.facts | {"round": number})
        (sent | client.checkpoint()).write(self.bundle.checkpoint)
        log.info(f"Round {number}: trained on {self.cohort.labelled_beats:,} labelled beats")
        return vector

    def finish(self, aggregate: np.ndarray | None) -> None:
        """Write the model of step g, and keep the aggregate, to do so again without the server."""
        from fed_ecg.training.stages import having_seen

        saved = self._saved()
        client = self._resumed(saved)
        base = None if aggregate is None else self._base(aggregate, client)
        save_model(having_seen(client.finish(base), self.cohort), self.bundle.model)
        final = Checkpoint({"final": np.empty(0) if aggregate is None else aggregate}, {})
        (saved | final).write(self.bundle.checkpoint)
        self.finished = True

    def _saved(self) -> Checkpoint:
        saved = Checkpoint.read(self.bundle.checkpoint)
        if saved.facts["recording"] != self._opening:
            raise FedEcgError(
                f"{self.bundle.path} has learnt from another recording than {self.recording};"
                " start it as before, or give this patient a bundle of their own"
            )
        return saved

    def _client(self, public: Model) -> "Client":
        from fed_ecg.federation.client import Client

        return Client(self.config, self.cohort, public)

    def _resumed(self, saved: Checkpoint) -> "Client":
        client = self._client(load_model(self.bundle.public))
        client.resume(saved)
        return client

    def _base(self, aggregate: np.ndarray, client: "Client") -> Weights:
        own = client.model.part(self.config.rounds.part)
        base = unflatten(aggregate, own)
        check_weights(base, own, "the server")
        return base

    @property
    def _opening(self) -> str:
        """Identify the recordings by their first samples, since they may grow or be moved."""
        recordings = [each.recording for each in self.cohort]
        return digest(*(each.read(0, min(each.length, 2000)) for each in recordings))
