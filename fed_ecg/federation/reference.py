"""Which labelled recordings a server checks its candidates on."""

from collections.abc import Sequence

from fed_ecg.config import Config
from fed_ecg.federation.guard import Reference
from fed_ecg.recordings.folders import Filed
from fed_ecg.training.pretraining import public_cohort


def reference_of(
    config: Config, name: str, files: Sequence[Filed], pretrained_on: Sequence[Filed] = ()
) -> Reference | None:
    """Prepare a reference, if the config has a use for one.

    The recordings that S⁰ was `pretrained_on` are replayed, though only in variations.
    """
    if not (config.guards and config.rounds.limit):
        return None
    recordings = public_cohort(config, files).taught
    if not (config.rhythms and pretrained_on):
        return Reference(name, recordings)
    public = public_cohort(config, pretrained_on)
    return Reference(name, recordings, public.pools_of(False), public.evidence("beats"))
