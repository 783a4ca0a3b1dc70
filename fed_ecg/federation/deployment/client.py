"""A deployed client: it reads its own files, and keeps its checkpoint on its own disk."""

from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from fed_ecg.cache import digest
from fed_ecg.config import Config
from fed_ecg.errors import FedEcgError
from fed_ecg.federation.aggregation import check_weights, flatten, unflatten
from fed_ecg.federation.checkpoint import Checkpoint
from fed_ecg.federation.deployment.folders import Bundle
from fed_ecg.federation.privacy import epsilon_spent, paid_rounds
from fed_ecg.model.model import Model, Weights, load_model, save_model
from fed_ecg.progress import log

if TYPE_CHECKING:  # torch and scipy stay out of the key exchange
    from fed_ecg.federation.client import Client
    from fed_ecg.federation.deployment.holdings import PatientFiles, SiteFolder
    from fed_ecg.training.cohort import Cohort

NAMED_FOR_REVIEW = 3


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
        stay: bool = False,
    ) -> None:
        """`recording` may be a folder of recordings."""
        self.bundle, self.recording, self.labels = Bundle(bundle), Path(recording), labels
        self.config = self.bundle.config
        self.minutes = self.config.patients.train_minutes if minutes is None else minutes
        self.fs, self.lead, self.stay = fs, lead or self.config.patients.lead, stay
        if self.recording.is_dir() and (labels != "atr" or minutes is not None):
            raise FedEcgError(
                f"all labels in the folder {recording} count; leave out --labels and --minutes"
            )
        self.lenient = stay and self.bundle.checkpoint.exists()  # towards a bad file in a folder
        self.made_from: str | None = None  # the aggregate, if the model is of the present files

    @cached_property
    def holdings(self) -> PatientFiles | SiteFolder:
        from fed_ecg.federation.deployment.holdings import PatientFiles, SiteFolder

        if self.recording.is_dir():
            return SiteFolder(self.recording.absolute(), self.fs, self.lead, self.bundle.cache)
        return PatientFiles(self.recording, self.labels, self.minutes, self.fs, self.lead)

    @cached_property
    def cohort(self) -> Cohort:
        """Step c."""
        return self._read_cohort()

    @property
    def finished(self) -> bool:
        """Whether the bundle's model is known to come from the present files."""
        return self.made_from is not None

    def prepare(self) -> None:
        """Take up the files as they are now, and fail now on input that can't be used.

        This does all that would hold up a round, except what needs S⁰ before the client has it.
        """
        import fed_ecg.federation.deployment.contributions  # noqa: F401

        cohort = self._read_cohort()
        saved = self._saved(cohort) if self.bundle.checkpoint.exists() else None
        self.cohort, self.made_from, self.lenient = cohort, None, self.stay
        if saved and "final" in saved.arrays:  # the labels may have been corrected since
            final = saved.arrays["final"]
            self.finish(final if final.size else None, saved.facts.get("version"))
        elif saved and self.bundle.model.exists():
            log.info(
                f"{self.bundle.model} does not say which labels it learnt from, so it is made"
                " again; the server must run with --stay for that"
            )

    def enrol(self, config: str, weights: Weights, trained_on: str) -> bool:
        """Step b, unless it is done. Return whether there are labels that no cycle has learnt."""
        if Config.model_validate_json(config) != self.config:
            raise FedEcgError(
                f"the server's config differs from {self.bundle.path / 'config.toml'}, the only one"
                " that this client runs; ask the operator for the server's config.toml"
            )
        public = Model(weights, self.config.architecture, self.config.personal, trained_on)
        origin, is_new = digest(flatten(weights)), not self.bundle.checkpoint.exists()
        if not is_new and Checkpoint.read(self.bundle.checkpoint).facts["origin"] != origin:
            raise FedEcgError(
                f"{self.bundle.checkpoint} grew from another public model than the server's;"
                " delete it to join afresh"
            )
        if is_new or not self.bundle.public.exists():
            save_model(public, self.bundle.public)
            self.cohort = self._read_cohort()  # S⁰ guesses at the beats that labels leave unknown
        if is_new:
            start = {"origin": origin, "recording": _opening(self.cohort), "round": 0}
            self._write(Checkpoint({}, start) | self._client().checkpoint())
        log.info(f"Joined the federation{_describe(self.cohort)}")
        return not set(self._saved().facts["learnt"]).issuperset(_taught(self.cohort))

    def contribute(self, number: int, age: int, aggregate: np.ndarray) -> np.ndarray:
        """Steps d to f. A round that the server repeats gets the same vector, noise included."""
        from fed_ecg.federation.deployment.contributions import contribution

        saved, config = self._saved(), self.config
        last = saved.facts["round"]
        if number > paid_rounds(config):
            raise FedEcgError(
                f"the server asked for round {number}, but ε pays for {paid_rounds(config)}"
            )
        if number < last or not 0 <= age < min(number, config.rounds.limit):
            raise FedEcgError(
                f"the server asked for round {number} after round {last}, as round {age + 1} of a"
                f" cycle of at most {config.rounds.limit}"
            )
        if number == last:
            return saved.arrays["sent"]
        client = self._resumed(saved)
        received = self._shared(aggregate, client)
        has_settled = number > 1 and client.take_in(received) < config.rounds.threshold
        upload = client.train(number, age)
        vector = contribution(upload, received, client.evidence, has_settled and age > 0, config)
        facts: dict[str, Any] = {"round": number, "cycle": number - age}
        if not age:  # labels that come later get a whole cycle of their own
            facts["learnt"] = _taught(self.cohort)
        self._write(saved | Checkpoint({"sent": vector}, facts) | client.checkpoint())
        log.info(f"Round {number}: trained{_describe(self.cohort)}")
        if config.privacy.epsilon:
            spent = epsilon_spent(config, number)
            log.info(f"Spent at most ε = {spent:.3g} of {config.privacy.epsilon:g}")
        return vector

    def check(self, aggregates: np.ndarray) -> np.ndarray:
        """Count mistakes on the held-out labels, once a cycle. A repeat gets the same answer."""
        if self.config.privacy.epsilon:
            raise FedEcgError("the server asked for held-out mistakes, which ε does not cover")
        saved = self._saved()
        cycle, request = saved.facts["cycle"], digest(aggregates)
        if saved.facts["checked"] == [cycle, request]:
            return saved.arrays["mistakes"]
        if saved.facts["checked"][:1] == [cycle]:
            raise FedEcgError("the server asked for a second check in one cycle")
        client, (last, candidate) = self._client(), aggregates
        counts = client.check(self._shared(last, client), self._shared(candidate, client))
        self._write(saved | Checkpoint({"mistakes": counts}, {"checked": [cycle, request]}))
        return counts

    def finish(self, aggregate: np.ndarray | None, version: str | None = None) -> None:
        """Write the model of step g, and keep the aggregate, to do so again without the server."""
        final = np.empty(0) if aggregate is None else aggregate
        if self.made_from == digest(final, version):
            return
        saved = self._saved()
        client = self._resumed(saved)
        if aggregate is None:  # the version is S⁰, whatever rounds this client has been through
            client.take_in(client.public.shared(self.config))
        model = client.finish(None if aggregate is None else self._shared(aggregate, client))
        if patient := self.cohort.patient:
            model = model.having_seen(patient.recording)
        save_model(replace(model, version=version), self.bundle.model)
        self._write(saved | Checkpoint({"final": final}, {"version": version}))
        self.made_from = digest(final, version)
        if client.trial and client.trial.worse(self.config.guard.tolerance):
            log.info(
                "Kept the shared model: one of this client's own was worse on its held-out labels"
                f" ({client.trial.describe()})"
            )
        log.info(f"Wrote {self.bundle.model}" + (f" from {version}" if version else ""))
        if not patient:
            self._suggest_reviews(model)

    def _suggest_reviews(self, model: Model) -> None:
        from fed_ecg.federation.triage import write_review_next

        if names := write_review_next(self.bundle.review_next, model, self.cohort):
            first = ", ".join(names[:NAMED_FOR_REVIEW])
            log.info(f"Most worth reviewing next: {first}; {self.bundle.review_next} ranks all")

    def _read_cohort(self) -> Cohort:
        from fed_ecg.training.lessons import Recipe

        guide = load_model(self.bundle.public) if self.bundle.public.exists() else None
        return self.holdings.cohort(Recipe(self.config, guide), self.lenient)

    def _saved(self, cohort: Cohort | None = None) -> Checkpoint:
        """Read the checkpoint, with the facts that a new one or one of release 0.1.0 lacks."""
        saved, cohort = Checkpoint.read(self.bundle.checkpoint), cohort or self.cohort
        if cohort.patient and saved.facts["recording"] != _opening(cohort):
            raise FedEcgError(
                f"{self.bundle.path} has learnt from another recording than {self.recording};"
                " start it as before, or give this patient a bundle of their own"
            )
        has_trained, budget = saved.facts["round"] > 0, self._budget
        if has_trained and saved.facts.get("budget", budget) != budget:
            raise FedEcgError(
                f"[privacy] in {self.bundle.path / 'config.toml'} has changed since the rounds"
                " began, so ε would not hold; restore it"
            )
        lacking = {"cycle": int(has_trained), "checked": []}
        lacking["learnt"] = _taught(cohort) * has_trained
        return Checkpoint({}, lacking) | saved | Checkpoint({}, {"budget": budget})

    def _write(self, checkpoint: Checkpoint) -> None:
        checkpoint.write(self.bundle.checkpoint)

    @property
    def _budget(self) -> list[float] | None:
        epsilon = self.config.privacy.epsilon
        return [epsilon, self.config.privacy.delta, paid_rounds(self.config)] if epsilon else None

    def _client(self) -> Client:
        from fed_ecg.federation.client import Client

        return Client(self.config, self.cohort, load_model(self.bundle.public))

    def _resumed(self, saved: Checkpoint) -> Client:
        client = self._client()
        client.resume(saved)
        return client

    def _shared(self, aggregate: np.ndarray, client: Client) -> Weights:
        own = client.public.shared(self.config)
        shared = unflatten(aggregate, own)
        check_weights(shared, own, "the server")
        return shared


def _opening(cohort: Cohort) -> str | None:
    """Identify a patient's recording by its first samples, since it may grow or be moved."""
    if not cohort.patient:
        return None
    recording = cohort.patient.recording
    return digest(recording.read(0, min(recording.length, 2000)))


def _taught(cohort: Cohort) -> list[str]:
    """Identify each recording's labels, so that withdrawing one is no news."""
    return [digest(each.facts.signal, each.facts.labels)[:16] for each in cohort.taught]


def _describe(cohort: Cohort) -> str:
    if cohort.patient:
        return f" with {cohort.patient.beats.known.sum():,} labelled beats"
    return (
        f" with {len(cohort.taught):,} labelled recordings ({len(cohort.held_out):,} more are held"
        f" out, and {len(cohort.unlabelled):,} unlabelled)"
    )
