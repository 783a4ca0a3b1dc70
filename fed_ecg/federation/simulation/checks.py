"""Fail before pretraining, not after it, on a recording that can't be used."""

from collections.abc import Sequence
from dataclasses import dataclass, field

import numpy as np

from fed_ecg.config import PACKAGED, Config
from fed_ecg.errors import FedEcgError
from fed_ecg.federation.simulation.holdings import Holding
from fed_ecg.federation.simulation.leakage import Seen, check_unseen, seen_by
from fed_ecg.federation.simulation.plan import Plan
from fed_ecg.model.model import load_model
from fed_ecg.recordings.annotated import AnnotatedRecord, open_annotated
from fed_ecg.recordings.fingerprints import fingerprints
from fed_ecg.recordings.folders import Filed
from fed_ecg.recordings.recording import Labels
from fed_ecg.scoring.sites import tasks_of

MOST_NAMED = 5  # in one message


@dataclass
class Checked:
    spans: dict[str, range] = field(default_factory=dict)  # each patient's scored samples
    marks: dict[str, frozenset[str]] = field(default_factory=dict)  # each client's, where needed
    scored: set[str] = field(default_factory=set)  # the marks of patients and test recordings
    notes: list[str] = field(default_factory=list)  # what a reader of the figures should know


def check_plan(plan: Plan) -> Checked:
    """Open every recording and its labels, and refuse what would spoil the figures."""
    config, checked = plan.config, Checked()
    model, sites = config.pretraining.model_file, [x for x in plan.clients if not x.is_patient]
    public = (Seen(file.path.stem, fingerprints(file.open()[0])) for file in plan.public)
    seen = seen_by(model) if model else list(public)
    for patient in (client for client in plan.clients if client.is_patient):
        record = open_annotated(patient.files[0], config.patients.lead)
        checked.spans[patient.name] = record.test_span(config.patients)
        _check_signal(record)
        marks = checked.marks[patient.name] = fingerprints(record.recording)
        checked.scored |= marks
        check_unseen(patient.files[0].path.with_suffix(""), marks, seen, model)
    if sites and plan.has_patients:
        checked.notes.append(
            f"Not scored, as they are not single recordings with beat labels to their end:"
            f" {_listed([site.name for site in sites])}."
        )
    taught = _check_sites(sites, plan, checked)
    for patient_name in checked.spans:
        _check_untaught(f"patient {patient_name}", checked.marks[patient_name], taught)
    if plan.tests:
        _check_tests(plan, seen, taught, checked)
    return checked


def teaches(labels: Labels, config: Config) -> bool:
    of_rhythm = labels.rhythms or labels.finding or labels.alarm
    return bool(labels.known.any() or (config.rhythms and of_rhythm))


def what_teaches(config: Config) -> str:
    """Return a sentence to follow the news that some labels teach nothing, if one would help."""
    return (
        f" Under config {config.name} only beat labels teach. Rhythms, findings and alarms need a"
        " config with [rhythms], such as sites."
    ) * (not config.rhythms)


def _check_sites(sites: Sequence[Holding], plan: Plan, checked: Checked) -> dict[str, Filed]:
    """Return the labelled recording that has each fingerprint, if anything is to be scored."""
    config, taught, idle = plan.config, dict[str, Filed](), []
    is_scored = bool(plan.tests) or plan.has_patients
    for site in sites:
        own, is_idle = dict[str, Filed](), True
        for file in site.files:
            recording, labels = file.open(lead=config.patients.lead)
            if teaches(labels, config):
                own |= dict.fromkeys(fingerprints(recording) if is_scored else (), file)
                is_idle = False
        checked.marks[site.name] = frozenset(own)
        taught |= own
        idle += [site.name] * is_idle
    if idle:
        checked.notes.append(f"No label to learn from at {_listed(idle)}.{what_teaches(config)}")
    return taught


def _check_tests(plan: Plan, seen: list[Seen], taught: dict[str, Filed], checked: Checked) -> None:
    config, model = plan.config, plan.config.pretraining.model_file
    if not (load_model(model).rhythm if model else config.rhythms):
        seen = seen + seen_by(PACKAGED)
        checked.notes.append(
            "These models have no rhythm network, so the packaged one names the rhythms of the test"
            " recordings, as it does in `analyze`."
        )
    public = {mark: each.name for each in seen for mark in each.marks or ()}
    for test in plan.tests.values():
        tasks = set()
        for file in test.files:
            recording, labels = file.open(lead=config.patients.lead)
            tasks |= tasks_of(labels)
            marks = fingerprints(recording)
            checked.scored |= marks
            if known := marks & public.keys():
                raise FedEcgError(
                    f"the public model has learnt from the signal of test recording {file.path} (as"
                    f" {public[min(known)]}), so the figures would be too good; leave it out"
                )
            _check_untaught(f"test recording {file.path}", marks, taught)
        if tasks.isdisjoint(test.tasks):
            raise FedEcgError(
                f"the test recordings in {test.files[0].path.parent} have no labels to score"
                " against; add them, or leave out --test"
            )


def _check_untaught(scored: str, marks: frozenset[str], taught: dict[str, Filed]) -> None:
    if known := marks & taught.keys():
        raise FedEcgError(
            f"{scored} has the signal of {taught[min(known)].path}, whose labels a client holds, so"
            " the figures would be too good; leave out one of the two"
        )


def _check_signal(record: AnnotatedRecord) -> None:
    recording = record.recording
    middles = np.quantile(record.beats.times, [0.1, 0.5, 0.9]) * recording.fs
    starts = np.clip(middles.astype(int), 0, recording.length - 1)
    samples = np.vstack([recording.read(at, min(at + 2000, recording.length)) for at in starts])
    if not (np.abs(np.diff(samples, axis=0)) > 0).any():
        raise FedEcgError(f"record {recording.name} is flat or empty at its beats; leave it out")


def _listed(names: Sequence[str]) -> str:
    more = len(names) - MOST_NAMED
    return ", ".join(names[:MOST_NAMED]) + f" and {more:,} more" * (more > 0)
