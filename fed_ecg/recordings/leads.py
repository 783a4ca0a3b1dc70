"""Which channels of a file to analyse, going by their names."""

import re
from collections.abc import Collection, Sequence

from fed_ecg.errors import FedEcgError

PREFERRED = ("mlii", "ii")

# Each pattern matches one whole word of a name.
_ECG = re.compile(r".*(ecg|ekg|экг|心电|心電|ele[ck]tro[ck]ardio).*")
_LEAD = re.compile(r"(ml|d)?i{1,3}|av[rlf]|m?v\d[r]?|(mcl|ml|cm|cc|cs)\d|v[xyz]|lead\d*|ableitung")
_NEVER = re.compile(  # not a waveform of the heart, even in a name such as "ECG quality"
    r"hrv?|bpm|rate|heartrate|rri?|ibi|edr|resp.*|quality|sqi|status\d*|flags?|off|contact|valid"
    r"|mark.*|events?|annotations?|labels?|class|peaks?|rpeaks?|trig.*|time.*|index|id|counter"
)
_OTHER = re.compile(
    r"(eeg|emg|eog|eda|gsr|ppg|bvp|acc|gyr|magn|pleth|puls|temp|press|flow|snor|thor|abd|batt).*"
    r"|s[pa]o2|.*co2|o2|oxygen|[ai]?bp|nibp|art|pap|cvp|icp|airflow|nasal|chest|chin|leg|breath.*"
    r"|pos|position|activity|steps|light|sound|pcg|n?seq|sequence|packet|rssi|date|loc|roc"
    r"|(fp|af|f|c|t|p|o)[\dz]"  # scalp electrodes
)


def choose_leads(
    names: Sequence[str],
    lead: str | None = None,
    presumed: Collection[int] = (),
    shown: Sequence[str] = (),
) -> list[int]:
    """Return the index of the main lead and, if there is one, of a second.

    The main lead is `lead`, else MLII, else II, else the first ECG channel. The second is the first
    other ECG channel. If no name says ECG, the channels whose names say nothing count: those in
    `presumed`, or a single one. A channel with an empty name is never chosen. Messages list the
    channels as `shown`, if that is given.
    """
    ecg = [index for index, name in enumerate(names) if is_ecg(name)]
    unknown = [index for index, name in enumerate(names) if name and not is_other(name)]
    ecg = ecg or [index for index in unknown if index in presumed or len(unknown) == 1]
    choices = ", ".join(filter(None, shown or names))
    if lead is not None:
        main = _find_lead(names, lead)
        if main is None:
            raise FedEcgError(f"there is no lead {lead!r}; give --lead one of: {choices}")
    elif ecg:
        main = next((i for best in PREFERRED for i in ecg if best in words(names[i])), ecg[0])
    else:
        cause = "the names don't tell which channel is the ECG" if unknown else "no channel is ECG"
        raise FedEcgError(f"{cause}; if one is, name it with --lead: {choices}")
    return [main, *(index for index in ecg if index != main)][:2]


def _find_lead(names: Sequence[str], lead: str) -> int | None:
    """Find a channel by its name, by its number from 1, or by words that only its name has."""
    wanted = words(lead)
    number = "".join(wanted).removeprefix("column")
    exact = [i for i, name in enumerate(names) if name and words(name) == wanted]
    numbered = [i for i, name in enumerate(names) if name and number == str(i + 1)]
    partial = [i for i, name in enumerate(names) if name and set(wanted) <= set(words(name))]
    return next(iter(exact + numbered + (partial if len(partial) == 1 else [])), None)


def is_ecg(name: str) -> bool:
    if _has(_NEVER, name):
        return False
    return _has(_ECG, name) or ((_has(_LEAD, name) or name == "V") and not _has(_OTHER, name))


def is_other(name: str) -> bool:
    """Tell whether a name says that its channel is no ECG."""
    return not is_ecg(name) and (_has(_NEVER, name) or _has(_OTHER, name))


def words(name: str) -> list[str]:
    """Split "ECG_leadII (mV)" into ecg, lead, ii and mv."""
    return re.findall(r"[^\W_]+", re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", name).lower())


def _has(pattern: re.Pattern[str], name: str) -> bool:
    return any(pattern.fullmatch(word) for word in words(name))
