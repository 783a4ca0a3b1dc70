"""Which channels of a file to analyse."""

from collections.abc import Sequence

from fed_ecg.errors import FedEcgError

PREFERRED = ("MLII", "II")


def choose_leads(names: Sequence[str], lead: str | None = None) -> list[int]:
    """Return the index of the main lead and, if there is one, of a second.

    The main lead is `lead`, else MLII, else II, else the first channel. The second is the first
    other channel.
    """
    folded = [name.strip().upper() for name in names]
    if lead is not None and lead.upper() not in folded:
        raise FedEcgError(f"there is no lead {lead!r}; choose one of {', '.join(names)}")
    wanted = [lead.upper()] if lead else PREFERRED
    main = next((folded.index(name) for name in wanted if name in folded), 0)
    return [main, *(index for index in range(len(names)) if index != main)][:2]
