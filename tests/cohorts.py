"""Small synthetic federations for tests."""

import tomli_w

from fed_ecg.config import load_config
from fed_ecg.recordings.synthetic import write_synthetic_patient


def small_config(folder, base="default", **changes):
    """Write a config like `base` for three synthetic patients and a second of training."""
    few = {"remixes": 1} if base != "patent" else {}
    settings = {
        "synthetic": {"public_records": 2, "patients": 3, "minutes": 3},
        "patients": {"train_minutes": 1.5},
        "pretraining": {"steps": 60, **few},
        "personal": few,
        "rounds": {"limit": min(3, load_config(base).rounds.limit), **few},
    }
    for section, values in changes.items():
        settings[section] = settings.get(section, {}) | values
    folder.mkdir(parents=True, exist_ok=True)
    path = folder / f"small-{base}.toml"
    path.write_text(tomli_w.dumps({"extends": base, **settings}))
    return path


def write_patients(folder, count=2, seconds=180):
    for index in range(count):
        write_synthetic_patient(folder / f"p{index}", 100 + index, seconds)
    return folder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
