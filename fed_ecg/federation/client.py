"""What one terminal does in steps b to g, whatever carries its messages."""

from dataclasses import dataclass

from fed_ecg.config import Config
from fed_ecg.federation.aggregation import relative_difference
from fed_ecg.federation.privacy import with_noise
from fed_ecg.model.model import Model, Weights
from fed_ecg.recordings.recording import Integers
from fed_ecg.training.examples import Examples, Patient
from fed_ecg.training.stages import guess_classes, personalise, train_in_round


@dataclass
class Client:
    config: Config
    patient: Patient  # step c: only its first X minutes carry labels
    model: Model  # step b: at first a copy of S⁰
    personalised: bool = False  # whether the head has had its one phase of training
    noise_seed: int | None = None  # only a simulation may make its noise repeatable
    guesses: Integers | None = None  # at its own unlabelled beats; made once, and never sent

    @property
    def weight(self) -> int:
        """What its upload counts for in the mean. Under differential privacy all count alike."""
        return 1 if self.config.privacy.epsilon else len(self.patient.examples)

    def take_in(self, aggregate: Weights) -> float:
        """Step e: replace the base. Return the difference that step f holds against the threshold."""
        before, self.model = self.model, self.model.with_weights(aggregate)
        return relative_difference(before.weights, self.model.weights)

    def train(self, round_number: int) -> Weights:
        """Train for one round, and return the base, which is all that is uploaded."""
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

    def finish(self, aggregate: Weights | None = None) -> Model:
        """Take in the final aggregate, if any. Return the model with which step g classifies."""
        if aggregate:
            self.model = self.model.with_weights(aggregate).also_trained_on("a federation")
        if not self.personalised and self.model.personal.when != "never":
            self._personalise()
        return self.model

    def relearn(self, public: Model) -> None:
        """Make the head and the guesses again from S⁰, as they came from other labels.

        The base stays, since the next aggregate replaces it.
        """
        fresh = Client(self.config, self.patient, public)
        if self.personalised and self._personalises_early:
            fresh._personalise()
        if self.guesses is not None:
            fresh.guesses = guess_classes(fresh.model, self.patient, self.config.seed)
        self.model = fresh.model.with_weights(self.model.part(self.config.rounds.part))
        self.personalised, self.guesses = fresh.personalised, fresh.guesses

    def examples(self) -> tuple[Examples, Examples]:
        """Return the labelled beats that rounds train on, and those that are mixed in."""
        patient, seed = self.patient, self.config.seed
        if self.guesses is None:
            self.guesses = guess_classes(self.model, patient, seed)
        return patient.examples, patient.practice(self.config.rounds.remixes, seed, self.guesses)

    @property
    def _personalises_early(self) -> bool:
        return self.model.personal.when == "before_rounds" and not self.patient.reviewed

    def _personalise(self) -> None:
        """Step d."""
        self.model = personalise(self.model, self.patient, self.config.seed, self.guesses)
        self.personalised = True
