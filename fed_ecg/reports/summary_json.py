"""A summary as JSON: all that the report shows, without the samples that it draws."""

import json
from dataclasses import fields, is_dataclass
from typing import Any

from fed_ecg.beats.detection.quality import Stretch
from fed_ecg.summary.summary import Summary

FORMAT_VERSION = 1
DECIMALS = 3
DRAWN_ONLY = ("waves", "samples", "limits")


def summary_json(summary: Summary) -> str:
    """Return one object, with each of its keys on a line."""
    content = {"format_version": FORMAT_VERSION, **_plain(summary)}
    lines = (
        f'"{key}": {json.dumps(value, allow_nan=False, ensure_ascii=False)}'
        for key, value in content.items()
    )
    return "{\n" + ",\n".join(lines) + "\n}\n"


def _plain(value: Any) -> Any:
    if isinstance(value, float):
        return round(value, DECIMALS)
    if isinstance(value, str | int | None):
        return value
    if isinstance(value, Stretch):
        value = {"start_s": value.start, "stop_s": value.stop, "reason": value.reason}
    elif is_dataclass(value):
        value = {f.name: getattr(value, f.name) for f in fields(value) if f.name not in DRAWN_ONLY}
    if isinstance(value, dict):
        return {key: _plain(each) for key, each in value.items()}
    return [_plain(each) for each in value]
