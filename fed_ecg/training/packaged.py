"""The packaged model: the public databases that it learns from, and its training."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import numpy as np

from fed_ecg.beats.cleaning import clean_recording
from fed_ecg.config import STREAMS, load_config
from fed_ecg.model.model import Model
from fed_ecg.parallel import in_threads
from fed_ecg.progress import log
from fed_ecg.recordings.databases import DS1, PACED, database_folder
from fed_ecg.recordings.public import Labelled, read_database, read_timings
from fed_ecg.recordings.recording import Floats
from fed_ecg.recordings.wfdb_records import read_wfdb
from fed_ecg.training.pretraining import train_classifier
from fed_ecg.training.rhythms.learning import SCHEDULES, initial_weights, train_stream
from fed_ecg.training.rhythms.pools import Pools, Supplies, merged, pools_of_each, timing_pools

FOR_CLASSIFIER = ("DS1", "svdb")
ALSO_REMEMBERED = ("paced", "vfdb", "cudb")  # by fingerprints, since `run` could score them
TIMINGS = ("ltafdb", "nsrdb", "incartdb", "edb")


@dataclass(frozen=True)
class PublicData:
    """Labelled recordings by their database, and what their variations draw on."""

    recordings: dict[str, list[Labelled]]
    supplies: Supplies


def rebuild(data: str | Path | None = None, seed: int = 0) -> Model:
    """Train the packaged model anew: its beat classifier and its rhythm network.

    Parameters
    ----------
    data : path, optional
        A folder that holds the public databases, each in a folder of its name. By default they are
        downloaded from PhysioNet to the cache.
    seed : int
        Of the first weights, the variations and the batches.

    Returns
    -------
    Model
        Write it with `save_model`.

    Raises
    ------
    FedEcgError
        If a database is absent, damaged, or can't be downloaded.

    Notes
    -----
    It never reads DS2 or the MIT-BIH Atrial Fibrillation Database. docs/model-card.md lists the
    databases, and the time and memory that this takes.
    """
    public = read_public_data(Path(data) if data else None)
    every = [each for recordings in public.recordings.values() for each in recordings]
    log.info(f"Making variations and synthetic remixes of {len(every):,} recordings")
    pools = [*pools_of_each(every, public.supplies, seed), timing_pools(public.supplies, seed)]
    return train_packaged(public.recordings, merged(pools), seed)


def read_public_data(data: Path | None) -> PublicData:
    recordings = {
        "DS1": read_database("mitdb", data, DS1),
        "paced": read_database("mitdb", data, PACED),
        **{
            name: read_database(name, data) for name in ("svdb", "vfdb", "cudb", "alarms", "strips")
        },
    }
    timings = [each for name in TIMINGS for each in read_timings(name, data)]
    return PublicData(recordings, Supplies(timings, [first for first, _ in noise_halves(data)]))


def noise_halves(data: Path | None) -> Iterator[Sequence[Floats]]:
    """Yield each real noise, cleaned. Training takes its first half, and tests the second."""
    for header in sorted(database_folder("noise", data).glob("*.hea")):
        yield np.array_split(clean_recording(read_wfdb(header.with_suffix(""))), 2)


def train_packaged(recordings: dict[str, list[Labelled]], pools: Pools, seed: int) -> Model:
    """Train the classifier on some of the recordings, and the rhythm network on the pools."""
    config, start = load_config("default", seed=seed), initial_weights(seed)
    taught = [each for name in FOR_CLASSIFIER for each in recordings[name]]
    openers = [partial(taught.__getitem__, index) for index in range(len(taught))]
    log.info("Training the beat classifier")
    counts = ", ".join(f"{len(some):,} of {name}" for name, some in recordings.items())
    model = train_classifier(openers, config, f"public recordings: {counts}")
    for recording, _ in (each for name in ALSO_REMEMBERED for each in recordings[name]):
        model = model.having_seen(recording, recording.name)
    log.info("Training the rhythm network")
    for weights in in_threads(
        lambda stream: train_stream(
            start, stream, pools, SCHEDULES[stream], np.random.default_rng(seed)
        ),
        STREAMS,
    ):
        model = model.with_weights(weights)
    return model
