"""A deployed patient: the simulation's Client, with its state on the patient's own disk."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fed_ecg.cache import Arrays, digest
from fed_ecg.config import Config
from fed_ecg.errors import FedEcgError
from fed_ecg.federation.aggregation import check_weights, flatten, unflatten
from fed_ecg.federation.deployment.checkpoints import load_checkpoint, save_checkpoint
from fed_ecg.federation.deployment.contribution import contribution
from fed_ecg.federation.deployment.site import Bundle
from fed_ecg.model.model import Model, Weights, load_model, save_model
from fed_ecg.progress import log

if TYPE_CHECKING:  # torch and scipy stay out of the key exchange
    from fed_ecg.federation.client import Client
    from fed_ecg.training.examples import Patient


class Terminal:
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
    def patient(self) -> "Patient":
        """Step c."""
        from fed_ecg.recordings.formats import read_recording
        from fed_ecg.recordings.labels import read_labels
        from fed_ecg.training.labelling import labelled_patient

        recording = read_recording(self.recording, self.fs, self.lead)
        labels = read_labels(self.labels, self.recording, recording.fs)
        features = self.config.architecture.features
        return replace(labelled_patient(recording, labels, self.minutes, features), use_cache=True)

    def prepare(self) -> None:
        """Do now what would hold up the first round, and fail now on input that can't be used."""
        import fed_ecg.federation.client  # noqa: F401

        self.patient.practice(self.config.personal.remixes, self.config.seed)
        _ = self.patient.features
        if not self.bundle.checkpoint.exists():
            return
        if "final" in (arrays := self._load()[0]):  # the labels may have been corrected since
            self.finish(arrays["final"] if self.config.rounds.limit else None)
        elif self.bundle.model.exists():
            log.info(
                f"{self.bundle.model} does not say which labels it learnt from, so it is made"
                " again; the server must run with --stay for that"
            )

    def enrol(self, config: str, public: Weights, trained_on: str) -> None:
        """Step b, unless this client has been through it before a restart."""
        if Config.model_validate_json(config) != self.config:
            raise FedEcgError(
                f"the server's config differs from {self.bundle.path / 'config.toml'}, the only one"
                " that this client runs; ask the operator for the server's config.toml"
            )
        origin = digest(flatten(public))
        if not self.bundle.checkpoint.exists():
            facts = {
                "origin": origin,
                "recording": self._opening,
                "round": 0,
                "personalised": False,
            }
            save_checkpoint(self.bundle.checkpoint, public, trained_on=trained_on, **facts)
        elif load_checkpoint(self.bundle.checkpoint)[1]["origin"] != origin:
            raise FedEcgError(
                f"{self.bundle.checkpoint} grew from another public model than the server's;"
                " delete it to join afresh"
            )
        model = Model(public, self.config.architecture, self.config.personal, trained_on)
        save_model(model, self.bundle.public)
        log.info("Joined the federation")

    def contribute(self, number: int, aggregate: np.ndarray) -> np.ndarray:
        """Steps d to f. A round that the server repeats gets the same vector, noise included."""
        arrays, facts = self._load()
        if not max(1, facts["round"]) <= number <= self.config.rounds.limit:
            raise FedEcgError(f"the server asked for round {number} after round {facts['round']}")
        if number == facts["round"]:
            return arrays["sent"]
        client = self._restore(arrays, facts)
        received = self._base(aggregate, client)
        settled = number > 1 and client.take_in(received) < self.config.rounds.threshold
        vector = contribution(client.train(number), received, client.weight, settled, self.config)
        facts |= {
            "round": number,
            "labels": self._labels,
            "personalised": client.personalised,
            "trained_on": client.model.trained_on,
        }
        guesses = {} if client.guesses is None else {"guesses": client.guesses}
        arrays = {**client.model.weights, **guesses, "sent": vector}
        save_checkpoint(self.bundle.checkpoint, arrays, **facts)
        log.info(f"Round {number}: trained on {len(self.patient.examples):,} labelled beats")
        return vector

    def finish(self, aggregate: np.ndarray | None) -> None:
        """Write the model of step g, and keep the aggregate, to do so again without the server."""
        arrays, facts = self._load()
        client = self._restore(arrays, facts)
        base = None if aggregate is None else self._base(aggregate, client)
        save_model(client.finish(base).having_seen(self.patient.recording), self.bundle.model)
        final = np.empty(0) if aggregate is None else aggregate
        save_checkpoint(self.bundle.checkpoint, arrays | {"final": final}, **facts)
        self.finished = True

    def _load(self) -> tuple[Arrays, dict[str, Any]]:
        arrays, facts = load_checkpoint(self.bundle.checkpoint)
        if facts["recording"] != self._opening:
            raise FedEcgError(
                f"{self.bundle.path} has learnt from another recording than {self.recording};"
                " start it as before, or give this patient a bundle of their own"
            )
        return arrays, facts

    def _restore(self, arrays: Arrays, facts: dict[str, Any]) -> "Client":
        from fed_ecg.federation.client import Client

        public = load_model(self.bundle.public)
        weights = {name: arrays[name] for name in public.weights}
        model = replace(public, weights=weights, trained_on=facts["trained_on"])
        guesses = arrays.get("guesses")
        client = Client(self.config, self.patient, model, facts["personalised"], guesses=guesses)
        if facts.get("labels") != self._labels:  # they have changed, or the checkpoint doesn't say
            client.relearn(public)
        return client

    def _base(self, aggregate: np.ndarray, client: "Client") -> Weights:
        own = client.model.part(self.config.rounds.part)
        base = unflatten(aggregate, own)
        check_weights(base, own, "the server")
        return base

    @property
    def _labels(self) -> str:
        """Identify the beats and their labels."""
        return digest(self.patient.beats.times, self.patient.beats.classes, self.patient.reviewed)

    @property
    def _opening(self) -> str:
        """Identify the recording by its first samples, since it may grow or be moved."""
        recording = self.patient.recording
        return digest(recording.read(0, min(recording.length, 2000)))
