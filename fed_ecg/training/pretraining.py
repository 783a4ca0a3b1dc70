"""Step a: the public model S⁰."""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial

import numpy as np

from fed_ecg.cache import Arrays, cached, digest
from fed_ecg.config import STREAMS, Config
from fed_ecg.errors import FedEcgError
from fed_ecg.model.model import Model, load_model
from fed_ecg.parallel import in_threads
from fed_ecg.progress import log
from fed_ecg.recordings.fingerprints import fingerprints
from fed_ecg.recordings.folders import Filed, Labelled
from fed_ecg.training.cohort import Cohort
from fed_ecg.training.examples import Examples
from fed_ecg.training.labelled import LabelledRecording
from fed_ecg.training.lessons import Recipe
from fed_ecg.training.loop import initial_weights, train
from fed_ecg.training.rhythms import learning

MOST_REMIXES, MOST_BEATS = 4000, 400_000  # of all recordings together, as memory holds them
MOST_NAMED = 100  # of them, in what a model says that it was trained on


def public_model(config: Config, files: Sequence[Filed], private: Sequence[Filed] = ()) -> Model:
    """Pretrain S⁰ on labelled recordings, or load the model that the config names.

    The model counts the `private` recordings and holds their fingerprints, but not their names.
    """
    if file := config.pretraining.model_file:
        model = load_model(file)
        if model.architecture != config.architecture:
            raise FedEcgError(f"{file} needs the architecture {model.architecture}")
        if config.rhythms and not model.rhythm:
            raise FedEcgError(
                f"{file} has no rhythm network for config {config.name} to train; give a model"
                f" from `fed-ecg pretrain --config {config.name}`, or the packaged one"
            )
        return replace(model, personal=config.personal)
    kind = "synthetic" if config.synthetic else "public"
    more = f" and {len(private):,} other recordings" * bool(private)
    log.info(f"Pretraining on {len(files):,} {kind} records{more}")
    named = f"{kind} records {', '.join(file.path.stem for file in files)}"
    data = named if len(files) <= MOST_NAMED else f"{len(files):,} {kind} records"
    openers = [file.open for file in files] + [partial(_nameless, file) for file in private]
    model = train_classifier(openers, config, data)
    if private:
        model = model.also_trained_on(f"{len(private):,} other labelled recordings")
    if config.rhythms:
        model = model.with_weights(_rhythm_network(config, [*files, *private]))
    return model


def public_cohort(config: Config, files: Sequence[Filed]) -> Cohort:
    return Cohort.of_files(files, Recipe(config, None, is_public=True))


def train_classifier(openers: Sequence[Callable[[], Labelled]], config: Config, data: str) -> Model:
    """Train a new classifier on the beat labels of some recordings, which `data` describes."""
    schedule, seed = config.pretraining, config.seed
    weights = initial_weights(config.architecture, seed)
    model = Model(weights, config.architecture, config.personal, data)

    def opened(index: int) -> LabelledRecording:
        return LabelledRecording(*openers[index](), config.architecture.features)

    def identity(index: int) -> tuple[str, frozenset[str], str | None]:
        each = opened(index)
        contents = digest(each.samples, each.labels.times, each.labels.classes, each.labels.cover)
        has_beats = each.labels.known.any()
        return each.recording.name, fingerprints(each.recording), contents if has_beats else None

    identities = in_threads(identity, range(len(openers)))
    for name, marks, _ in identities:
        model = model.knowing(marks, name)
    having = {index: contents for index, (*_, contents) in enumerate(identities) if contents}

    def examples(index: int, rng: np.random.Generator) -> tuple[Examples, Examples]:
        each, remixes = opened(index), min(schedule.remixes, MOST_REMIXES / len(having))
        real = each.examples()
        rows = np.sort(rng.permutation(len(real))[: MOST_BEATS // len(having)])
        return real[rows], each.practice(int(remixes + rng.random() * (remixes < 1)), seed)

    def compute() -> Arrays:
        parts = in_threads(lambda i: examples(i, np.random.default_rng([seed, i])), having)
        real, remixed = (Examples.joined(some) for some in zip(*parts, strict=True))
        del parts
        if (schedule.beats or 0) > len(real):
            raise FedEcgError(f"pretraining.beats is more than the {len(real):,} public beats")
        rng = np.random.default_rng(seed)
        real = real[rng.permutation(len(real))[: schedule.beats]]
        return train(model, real, remixed, schedule, rng).weights

    return model.with_weights(
        cached(compute, config.architecture, schedule, seed, *having.values())
    )


def _nameless(file: Filed) -> Labelled:
    recording, labels = file.open()
    return replace(recording, name="a recording of --also"), labels


def _rhythm_network(config: Config, files: Sequence[Filed]) -> Arrays:
    assert config.rhythms
    cohort, schedule, seed = public_cohort(config, files), config.rhythms.pretraining, config.seed
    start = learning.initial_weights(seed)

    def compute(stream: str) -> Arrays:
        rng = np.random.default_rng(seed)
        return learning.train_stream(start, stream, cohort.pools, schedule, rng)

    supplies = Recipe(config, None, is_public=True).supplies
    inputs = schedule, seed, supplies, cohort.labels_digest()
    streams = in_threads(lambda x: cached(partial(compute, x), x, *inputs), STREAMS)
    return start | streams[0] | streams[1]
