"""What one client does in steps b to g, whatever carries its messages."""

from dataclasses import replace

import numpy as np

from fed_ecg.config import Config
from fed_ecg.federation.aggregation import relative_difference
from fed_ecg.federation.checkpoint import Checkpoint
from fed_ecg.federation.guard import Comparison
from fed_ecg.federation.privacy import with_noise
from fed_ecg.model.model import Model, Weights
from fed_ecg.recordings.recording import Cover, Floats
from fed_ecg.training.cohort import Cohort
from fed_ecg.training.exam import mistakes
from fed_ecg.training.labelling import set_aside
from fed_ecg.training.patient import train_personal
from fed_ecg.training.stages import train_for_site, train_in_round

MOST_EVIDENCE = 50  # recordings that count in full; no site weighs more
ENOUGH_TO_TELL = 0.2  # of one such recording, held out: 300 beats, or 10 strips


class Client:
    """It lasts for one message. Between messages, its state is a `checkpoint`."""

    def __init__(
        self, config: Config, cohort: Cohort, public: Model, noise_seed: int | None = None
    ) -> None:
        """Only a simulation may give a `noise_seed`, which makes the privacy noise repeatable."""
        self.config, self.public, self.noise_seed = config, public, noise_seed
        self.model = public  # step b: start from S⁰
        self.cohort = cohort  # step c: of a patient, only the first X minutes carry labels
        self.personalised = False  # whether the head has had its one phase of training
        self.trial: Comparison | None = None  # of the personal model, if labels could tell

    def train(self, number: int, age: int) -> Weights:
        """Step d: train for a round, and return the bases, which are all that is uploaded.

        `age` counts the earlier rounds of the same cycle.
        """
        config, received = self.config, self.model.shared(self.config)
        if self._personalises_early and not self.personalised:
            self._personalise()
        else:  # the heads are frozen
            self.model = train_in_round(self.model, self.cohort, config, number, age)
        upload = self.model.shared(config)
        if config.privacy.epsilon:
            noise = None if self.noise_seed is None else [config.seed, number, self.noise_seed]
            return with_noise(upload, received, config, noise)
        return upload

    def take_in(self, aggregate: Weights) -> float:
        """Step e: replace the base. Return the difference that step f holds against the threshold."""
        before, self.model = self.model, self.model.with_weights(aggregate)
        trained = before.weights if self.config.rhythms else before.classifier
        return relative_difference(trained, self.model.weights)

    def check(self, *aggregates: Weights) -> Floats:
        """Return the mistakes on the held-out labels under each aggregate, as (aggregates, TASKS)."""
        models = (self.public.with_weights(each) for each in aggregates)
        return np.array([mistakes(model, self.cohort.held_out) for model in models])

    def finish(self, aggregate: Weights | None = None) -> Model:
        """Step g: take in the final aggregate, else S⁰'s, and return the model that classifies."""
        if aggregate:
            self.model = self.model.with_weights(aggregate).also_trained_on("a federation")
        elif self.config.guards:  # its own last round went into a candidate that was refused
            self.model = self.model.with_weights(self.public.shared(self.config))
        if not self.personalised and self.model.personal.when != "never":
            self._personalise()
        return self.model

    @property
    def evidence(self) -> list[float]:
        """What its upload of each network counts for. Under differential privacy all count alike."""
        return [
            1.0 if self.config.privacy.epsilon else min(MOST_EVIDENCE, self.cohort.evidence(each))
            for each in self.config.shared_parts
        ]

    def checkpoint(self) -> Checkpoint:
        """Return all that this client has learnt. These names are part of a stored format."""
        facts = {
            "trained_on": self.model.trained_on,
            "personalised": self.personalised,
            "is_personal": self.model.is_personal,
            "labels": self.cohort.labels_digest(),
        }
        return Checkpoint(self.model.weights, facts)

    def resume(self, checkpoint: Checkpoint) -> None:
        """Take a new client to a checkpoint.

        If that came from other labels, or doesn't say, the head is made again. The base stays,
        since the next aggregate replaces it.
        """
        arrays, facts = checkpoint.arrays, checkpoint.facts
        saved = self.public.with_weights({name: arrays[name] for name in self.public.weights})
        if facts.get("labels") == self.cohort.labels_digest():
            is_personal = facts.get("is_personal", facts["personalised"])
            self.model = replace(saved, trained_on=facts["trained_on"], is_personal=is_personal)
            self.personalised = facts["personalised"]
            return
        if facts["personalised"] and self._personalises_early:
            self._personalise()
        self.model = self.model.with_weights(saved.shared(self.config))

    @property
    def _personalises_early(self) -> bool:
        is_review = (patient := self.cohort.patient) and patient.beats.cover is Cover.BEATS
        return self.model.personal.when == "before_rounds" and not is_review

    def _personalise(self) -> None:
        """Fit a model of its own. Where held-out labels can tell, keep it only if it is no worse."""
        config, patient, held_out = self.config, self.cohort.patient, self.cohort.held_out
        can_tell = sum(max(each.facts.evidence.values()) for each in held_out) >= ENOUGH_TO_TELL
        if patient:
            classes = set_aside(patient.beats)[0].classes if can_tell else None
            own = train_personal(self.model, patient, config.seed, self.public, classes)
        else:
            own = train_for_site(self.model, self.cohort, config)
        if can_tell and own is not self.model:
            self.trial = Comparison(*(mistakes(model, held_out) for model in (self.model, own)))
        if not (self.trial and self.trial.worse(config.guard.tolerance)):
            self.model = own
        self.personalised = True
