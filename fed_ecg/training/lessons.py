"""All that one recording has to teach. It is made once, and waits on disk for training to draw on."""

import json
from collections.abc import Callable, Iterator
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import NamedTuple

import numpy as np
import safetensors

from fed_ecg.cache import Arrays, cache_file, digest, write_arrays
from fed_ecg.config import CLASSIFIER, STREAMS, Config
from fed_ecg.model.model import Model
from fed_ecg.model.rhythms import TICK_RATE
from fed_ecg.parallel import one_blas_thread
from fed_ecg.recordings.fingerprints import fingerprints
from fed_ecg.recordings.recording import Cover, Labels
from fed_ecg.training.examples import Examples
from fed_ecg.training.labelled import LabelledRecording
from fed_ecg.training.patient import guess_classes
from fed_ecg.training.rhythms.examples import Example, Track
from fed_ecg.training.rhythms.pools import Pool, Supplies, pool_of, real_examples, varied_examples

# A recording counts in full from this many labelled beats, or seconds of rhythm, and never for more.
FULL = 1500
FASTEST_HEART = 300  # beats a minute; the protocol's X minutes count whole, however many they are
AN_ANSWER = 10  # beats that a chosen one counts for, since it settles its likes
KEPT = 4  # times the beats that a round draws from one recording
PUBLIC_REMIXES = 6
PUBLIC_STRIPS = 40  # cut from each public recording, as DS1 has no findings


@dataclass(frozen=True)
class Recipe:
    """What lessons depend on, beside their recording."""

    config: Config
    guide: Model | None  # S⁰, which guesses at the beats that labels leave unknown
    is_public: bool = False

    @property
    def most_beats(self) -> int:
        return max(FULL, round(FASTEST_HEART * self.config.patients.train_minutes))

    @property
    def supplies(self) -> Supplies | None:
        if not (rhythms := self.config.rhythms):
            return None
        strips = PUBLIC_STRIPS * self.is_public
        return Supplies((), (), rhythms.variations, rhythms.remixes, strips)

    @property
    def remixes(self) -> int:
        """Of the classifier: to train on, or else to be checked on."""
        config = self.config
        if self.is_public:
            return PUBLIC_REMIXES * (config.architecture.features == "relative")
        return config.rounds.remixes

    def needs_guide(self, labels: Labels) -> bool:
        is_whole = labels.cover is Cover.RECORDING and labels.known.all()
        return bool(self.config.personal.self_labelling and labels.known.any() and not is_whole)

    def file(self, key: object, guided: bool) -> Path:
        config, guide = self.config, self.guide
        settings = [config.architecture, config.seed, self.most_beats, self.remixes, self.supplies]
        if guided and guide:
            settings += [config.personal, guide.digest]
        return cache_file("lessons", key, guided, self.is_public, *settings)


@dataclass(frozen=True)
class Facts:
    """What is known of lessons without reading them."""

    signal: str  # a digest of the samples
    labels: str  # and of the labels
    evidence: dict[str, float]  # for each network; 1 is a recording that counts in full
    marks: list[str]  # the recording's fingerprints
    tracks: list[list]  # of each example: its pool, if it is real, and what `StoredTrack` needs


class StoredTrack(NamedTuple):
    path: Path
    name: str
    steps: int
    has_vf: bool
    finding: int

    def load(self) -> Track:
        inputs, allowed, somewhere = _read(self.path, *(f"{self.name}.{x}" for x in _TRACK_ARRAYS))
        return Track(inputs, allowed, somewhere, self.finding)


class Lessons:
    """A file in the cache, of which only `facts` are in memory."""

    def __init__(self, path: Path, name: str) -> None:
        self.path, self.name = path, name
        self.facts = Facts(**json.loads(_read(path, "facts")[0].tobytes()))

    @property
    def is_labelled(self) -> bool:
        return any(self.facts.evidence.values())

    def examples(self, kind: str) -> Examples:
        """Return the classifier's "real" or "practice" examples."""
        return Examples(*_read(self.path, f"{kind}.features", f"{kind}.classes"))

    def rhythm_examples(self, real: bool) -> Iterator[tuple[Pool, Example]]:
        """Yield the rhythm network's examples: the recording as it is, or else its variations."""
        for index, (pool, is_real, *tracks) in enumerate(self.facts.tracks):
            if is_real == real:
                stored = (
                    facts and StoredTrack(self.path, f"{index}.{stream}", *facts)
                    for stream, facts in zip(STREAMS, tracks, strict=True)
                )
                yield Pool[pool], Example(*stored)


def lessons_of(
    key: object,
    name: str,
    open_it: Callable[[], tuple[LabelledRecording, Labels | None]],
    recipe: Recipe,
    to_check_by: bool = False,
) -> Lessons | None:
    """Return a recording's lessons, unless they need a guide and the recipe has none yet.

    `open_it` is called only if there are none under `key`. It gives the recording, and those labels
    of its `beats` that count, if not all do. Lessons `to_check_by` hold nothing but the labelled part.
    """
    key = (key, to_check_by)
    for path in (recipe.file(key, guided) for guided in (False, True)):
        if path.is_file():
            return Lessons(path, name)
    each, labels = open_it()
    guided = not to_check_by and recipe.needs_guide(each.labels if labels is None else labels)
    if guided and not recipe.guide:
        return None
    with one_blas_thread():
        arrays = _made(each, each.beats if labels is None else labels, recipe, guided, to_check_by)
    write_arrays(path := recipe.file(key, guided), arrays)
    return Lessons(path, name)


def _made(
    each: LabelledRecording, labels: Labels, recipe: Recipe, guided: bool, to_check_by: bool
) -> Arrays:
    seed, classes = recipe.config.seed, labels.classes
    rng = np.random.default_rng([seed, int(each.samples[:15], 16)])
    guesses = guess_classes(recipe.guide, each, seed, classes) if guided and recipe.guide else None
    count = int(labels.known.sum())
    arrays: Arrays = {}
    if count or not (recipe.supplies and (labels.rhythms or labels.finding or labels.alarm)):
        real = each.examples(classes) if count else Examples(each.features, classes)
        kept = np.sort(rng.permutation(len(real))[: KEPT * recipe.most_beats])
        remixes = 0 if to_check_by else recipe.remixes
        # With another seed, public remixes are not those of pretraining.
        practice = each.practice(remixes, seed + recipe.is_public, guesses, classes)
        for kind, examples in (("real", real[kept]), ("practice", practice)):
            arrays |= {f"{kind}.{name}": array for name, array in vars(examples).items()}
    beats = count * (AN_ANSWER if labels.cover is Cover.BEATS else 1)
    evidence = {CLASSIFIER: min(beats, recipe.most_beats) / FULL}

    made: list[tuple[Pool, bool, Example]] = []
    if supplies := recipe.supplies:
        as_it_is = real_examples(each.detected, labels, rng)
        made += [(pool_of(labels), True, example) for example in as_it_is]
        evidence |= _rhythm_evidence(as_it_is, evidence[CLASSIFIER])
        if any(evidence.values()) and not to_check_by:
            if guesses is not None:
                labels = replace(labels, classes=guesses, cover=Cover.STRETCHES)
            varied = varied_examples(each.detected, labels, supplies, rng)
            made += [(pool, False, example) for pool, example in varied if example]
    tracks = []
    for index, (pool, is_real, example) in enumerate(made):
        tracks.append([pool.name, is_real, None, None])
        for column, source in enumerate(example):
            if source and (track := source.load()).steps:
                tracks[-1][2 + column] = [track.steps, bool(column) and track.has_vf, track.finding]
                prefix = f"{index}.{STREAMS[column]}"
                arrays |= {f"{prefix}.{name}": getattr(track, name) for name in _TRACK_ARRAYS}
    marks = sorted(fingerprints(each.recording))
    facts = Facts(each.samples, labels_digest(labels), evidence, marks, tracks)
    return arrays | {"facts": np.frombuffer(json.dumps(asdict(facts)).encode(), np.uint8)}


def _rhythm_evidence(real: list[Example], of_beats: float) -> dict[str, float]:
    """Count the seconds that labels speak of."""
    ticks = [example.ticks.load() for example in real if example.ticks]
    seconds = sum(int((~t.allowed.all(axis=1) | t.somewhere).sum()) for t in ticks) / TICK_RATE
    return {"beats": min(1, max(of_beats, seconds / FULL)), "waves": min(1, seconds / FULL)}


def labels_digest(labels: Labels) -> str:
    rest = labels.cover, labels.rhythms, labels.finding, labels.alarm
    return digest(labels.times, labels.classes, labels.not_beats, *rest)


def _read(path: Path, *names: str) -> list[np.ndarray]:
    with safetensors.safe_open(path, "numpy") as file:
        return [file.get_tensor(name) for name in names]


_TRACK_ARRAYS = ("inputs", "allowed", "somewhere")
