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


def sites_config(folder, base="sites", **changes):
    """As `small_config`, with a few steps for the rhythm network too, and every candidate accepted."""
    few = {"steps": 2}
    settings = {
        "synthetic": {"minutes": 2},
        "rounds": {"limit": min(2, load_config(base).rounds.limit), **few},
        "personal": few,
        "rhythms": {"remixes": 1, "pretraining": few, "rounds": few, "personal": few},
        "guard": {"tolerance": 10},
    }
    return small_config(folder, base, **settings | changes)


def write_strips(folder, seeds):
    """Write short recordings whose only label is a row of REFERENCE.csv."""
    for seed in seeds:
        write_synthetic_patient(folder / f"s{seed}", seed, 12)
        (folder / f"s{seed}.atr").unlink()
    (folder / "REFERENCE.csv").write_text("".join(f"s{x},{'NAO'[x % 3]}\n" for x in seeds))
    return folder


def write_sites(folder, clinic="clinic", lab="lab"):
    """Write a site with findings and one unlabelled strip, and a site with beat labels."""
    write_strips(folder / clinic, range(300, 316))
    write_synthetic_patient(folder / clinic / "unread", 399, 12)
    (folder / clinic / "unread.atr").unlink()
    write_patients(folder / lab, seconds=70)
    return folder


def write_patients(folder, count=2, seconds=180):
    for index in range(count):
        write_synthetic_patient(folder / f"p{index}", 100 + index, seconds)
    return folder


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}
