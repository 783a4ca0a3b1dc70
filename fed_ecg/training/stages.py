"""The ways in which a model learns from a cohort: in a round, and for one client."""

from collections.abc import Mapping

import numpy as np

from fed_ecg.config import CLASSIFIER, STREAMS, Config, Schedule
from fed_ecg.model.model import Model, Weights
from fed_ecg.parallel import in_threads
from fed_ecg.training.cohort import Cohort
from fed_ecg.training.lessons import Recipe
from fed_ecg.training.loop import train
from fed_ecg.training.rhythms.learning import train_stream
from fed_ecg.training.rhythms.pools import Pools

WHOLE, HEAD = ("base.", "head."), ("head.",)


def train_in_round(model: Model, cohort: Cohort, config: Config, number: int, age: int) -> Model:
    """Between aggregations: train the shared weights, in smaller steps as a cycle's `age` grows."""
    parts = config.shared_parts[CLASSIFIER]
    spells = {CLASSIFIER: (_decayed(config.rounds, config, age), parts)}
    if config.rhythms:
        spells |= dict.fromkeys(STREAMS, (_decayed(config.rhythms.rounds, config, age), parts))
    return _trained(model, cohort, config, spells, np.random.default_rng([config.seed, number]))


def rehearse(model: Model, public: Pools, config: Config, number: int, age: int) -> Model:
    """As `train_in_round`, for the server: keep the rhythm network's public examples in mind."""
    assert config.rhythms
    schedule, parts = _decayed(config.rhythms.rounds, config, age), config.shared_parts[CLASSIFIER]

    def trained(stream: str) -> Weights:
        rng = np.random.default_rng([config.seed, number])
        return train_stream(model.rhythm, stream, public, schedule, rng, parts)

    beats, waves = in_threads(trained, STREAMS)
    return model.with_weights(beats | waves)


def train_for_site(model: Model, cohort: Cohort, config: Config) -> Model:
    """Step d for a cohort of many: fit the heads to a site, for its next patients."""
    spells: dict[str, tuple[Schedule, tuple[str, ...]]] = {CLASSIFIER: (model.personal, WHOLE)}
    if rhythms := config.rhythms:
        parts = HEAD if rhythms.personal_part == "head" else WHOLE
        spells |= dict.fromkeys(STREAMS, (rhythms.personal, parts))
    trained = _trained(model, cohort, config, spells, np.random.default_rng(config.seed))
    if trained is model:
        return model
    marks = frozenset(mark for each in cohort.taught for mark in each.facts.marks)
    data = f"{len(cohort.taught):,} labelled recordings of one site"
    return trained.also_trained_on(data).knowing(marks, "its own site")


def _trained(
    model: Model,
    cohort: Cohort,
    config: Config,
    spells: Mapping[str, tuple[Schedule, tuple[str, ...]]],
    rng: np.random.Generator,
) -> Model:
    """Train some parts of each network that the cohort has labels for."""
    for network, (schedule, parts) in spells.items():
        if not (schedule.trains and cohort.evidence(network)):
            continue
        if network == CLASSIFIER:
            examples = cohort.examples(Recipe(config, None).most_beats, rng)
            model = train(model, *examples, schedule, rng, parts)
        else:
            trained = train_stream(model.rhythm, network, cohort.pools, schedule, rng, parts)
            model = model.with_weights(trained)
    return model


def _decayed(schedule: Schedule, config: Config, age: int) -> Schedule:
    rate = schedule.learning_rate * config.rounds.decay**age
    return schedule.model_copy(update={"learning_rate": rate})
