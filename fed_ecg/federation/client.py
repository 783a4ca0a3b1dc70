"""What one client does in steps b to g, whatever carries its messages."""

from dataclasses import replace

from fed_ecg.config import Config
from fed_ecg.federation.aggregation import relative_difference
from fed_ecg.federation.checkpoint import Checkpoint
from fed_ecg.federation.privacy import with_noise
from fed_ecg.model.model import Model, Weights
from fed_ecg.recordings.recording import Integers
from fed_ecg.training.cohort import Cohort
from fed_ecg.training.examples import Examples
from fed_ecg.training.stages import guess_classes, train_in_round, train_personal


class Client:
    """It lasts for one message. Between messages, its state is a `checkpoint`."""

    def __init__(
        self, config: Config, cohort: Cohort, public: Model, noise_seed: int | None = None
    ) -> None:
        """Only a simulation may give a `noise_seed`, which makes the privacy noise repeatable."""
        self.config, self.public, self.noise_seed = config, public, noise_seed
        self.model = public  # step b: start from S⁰
        self.cohort = cohort  # step c: only the first X minutes carry labels
        self.personalised = False  # whether the head has had its one phase of training
        self.guesses: Integers | None = None  # at its unlabelled beats; made once, and never sent

    def train(self, round_number: int) -> Weights:
        """Step d: train for one round, and return the base, which is all that is uploaded."""
        rounds, seed = self.config.rounds, self.config.seed
        received = self.model.part(rounds.part)
        if self._personalises_early and not self.personalised:
            self._personalise()
        else:  # the head is frozen
            self.model = train_in_round(self.model, *self.examples(), rounds, round_number, seed)
        upload = self.model.part(rounds.part)
        if self.config.privacy.epsilon:
            noise = None if self.noise_seed is None else [seed, round_number, self.noise_seed]
            return with_noise(upload, received, self.config, noise)
        return upload

    def take_in(self, aggregate: Weights) -> float:
        """Step e: replace the base. Return the difference that step f holds against the threshold."""
        before, self.model = self.model, self.model.with_weights(aggregate)
        return relative_difference(before.classifier, self.model.classifier)

    def finish(self, aggregate: Weights | None = None) -> Model:
        """Step g: take in the final aggregate, if any, and return the model that classifies."""
        if aggregate:
            self.model = self.model.with_weights(aggregate).also_trained_on("a federation")
        if not self.personalised and self.model.personal.when != "never":
            self._personalise()
        return self.model

    @property
    def weight(self) -> int:
        """What its upload counts for in the mean. Under differential privacy all count alike."""
        return 1 if self.config.privacy.epsilon else self.cohort.labelled_beats

    def examples(self) -> tuple[Examples, Examples]:
        """Return the labelled beats that rounds train on, and those that are mixed in."""
        cohort, seed = self.cohort, self.config.seed
        if self.guesses is None:
            self.guesses = guess_classes(self.model, cohort, seed)
        return cohort.examples, cohort.practice(self.config.rounds.remixes, seed, self.guesses)

    def checkpoint(self) -> Checkpoint:
        """Return all that this client has learnt. These names are part of a stored format."""
        guesses = {} if self.guesses is None else {"guesses": self.guesses}
        facts = {
            "trained_on": self.model.trained_on,
            "personalised": self.personalised,
            "is_personal": self.model.is_personal,
            "labels": self.cohort.labels_digest(),
        }
        return Checkpoint({**self.model.weights, **guesses}, facts)

    def resume(self, checkpoint: Checkpoint) -> None:
        """Take a new client to a checkpoint.

        If that came from other labels, or doesn't say, the head and the guesses are made again.
        The base stays, since the next aggregate replaces it.
        """
        arrays, facts = checkpoint.arrays, checkpoint.facts
        saved = self.public.with_weights({name: arrays[name] for name in self.public.weights})
        if facts.get("labels") == self.cohort.labels_digest():
            is_personal = facts.get("is_personal", facts["personalised"])
            self.model = replace(saved, trained_on=facts["trained_on"], is_personal=is_personal)
            self.personalised, self.guesses = facts["personalised"], arrays.get("guesses")
            return
        if facts["personalised"] and self._personalises_early:
            self._personalise()
        if "guesses" in arrays:
            self.guesses = guess_classes(self.model, self.cohort, self.config.seed)
        self.model = self.model.with_weights(saved.part(self.config.rounds.part))

    @property
    def _personalises_early(self) -> bool:
        return self.model.personal.when == "before_rounds" and self.cohort.has_stretches

    def _personalise(self) -> None:
        self.model = train_personal(self.model, self.cohort, self.config.seed, self.guesses)
        self.personalised = True
