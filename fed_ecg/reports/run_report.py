"""The page that describes a federated run, and the example beats that clients leave for it."""

import json
from collections import defaultdict
from pathlib import Path
from typing import Any

import numpy as np
from markupsafe import Markup

from fed_ecg.files import write_text
from fed_ecg.recordings.recording import CLASSES, Beats, Integers, Recording
from fed_ecg.reports.charts import CLASS_COLOURS, bar_chart, line_chart, overlay
from fed_ecg.reports.page import render
from fed_ecg.reports.site_tables import HEADINGS, figure_tables, holdings_table
from fed_ecg.reports.tables import CONTROL, caveats, models_of, percent, verdict

MOST_PATIENTS = 60  # in the chart and the example beats; the table has all
WAVE_SECONDS = np.linspace(-0.4, 0.5, 110)  # around an example beat
EXAMPLES = 3  # of each patient, for each pair of true and called class


def write_run_report(metrics: dict[str, Any], folder: Path) -> None:
    """Write `report.html` from the metrics and the example beats that the clients left."""
    sites = [holdings_table(metrics["sites"])] if metrics["sites"] else []
    common = {
        "run": metrics,
        "caveats": caveats(metrics),
        "verdict": verdict(metrics),
        "headings": HEADINGS,
        "convergence": _convergence(metrics),
    }
    if "patients" in metrics:
        page = render("run.html", **common, tables=sites, **_of_patients(metrics, folder))
    else:
        page = render("sites.html", **common, tables=figure_tables(metrics) + sites)
    write_text(folder / "report.html", page)


def _of_patients(metrics: dict[str, Any], folder: Path) -> dict[str, Any]:
    patients = dict(list(metrics["patients"].items())[:MOST_PATIENTS])
    models = models_of(metrics)
    errors = {name: [models_of(x)[name]["errors"] for x in patients.values()] for name in models}
    colours = {"public": "#aab4c0", "alone": "#c77700", "federated": "#1f63b0"}
    return {
        "percent": percent,
        "control": CONTROL * ("alone" in metrics),
        "errors": bar_chart(list(patients), errors, "Record", "Errors", colours=colours),
        "examples": _examples([folder / "examples" / f"{name}.json" for name in patients]),
    }


def write_example_beats(path: Path, recording: Recording, found: Beats, truth: Integers) -> None:
    """Write the main lead around a few beats of each pair of true and called class, such as `SN`."""
    lead = np.nan_to_num(recording.read(0, recording.length)[:, 0])
    examples = {}
    for true, called in np.unique(np.column_stack([truth, found.classes]), axis=0):
        times = found.times[(truth == true) & (found.classes == called)]
        times = times[:: max(1, len(times) // EXAMPLES)][:EXAMPLES]
        waves = lead.take(
            np.rint((times[:, None] + WAVE_SECONDS) * recording.fs).astype(int), mode="clip"
        )
        waves = (waves - np.median(waves, axis=1, keepdims=True)) / (np.ptp(waves) or 1)
        examples[CLASSES[true] + CLASSES[called]] = np.rint(100 * waves).astype(int).tolist()
    write_text(path, json.dumps(examples))


def _convergence(metrics: dict[str, Any]) -> Markup | None:
    rounds = {
        r["round"]: list(r["differences"].values()) for r in metrics["rounds"] if r["differences"]
    }
    if not rounds:
        return None
    series = {
        name: (list(rounds), [pick(values) or np.nan for values in rounds.values()])
        for name, pick in (("largest", np.max), ("median", np.median), ("smallest", np.min))
    }
    threshold = ("threshold", metrics["threshold"])
    return line_chart(series, "Round", "Relative difference", log_y=True, reference=threshold)


def _examples(paths: list[Path]) -> dict[str, Markup]:
    waves: dict[str, list[list[int]]] = defaultdict(list)
    for path in paths:
        for pair, beats in json.loads(path.read_text(encoding="utf-8")).items():
            waves[pair] += beats
    pairs = sorted(waves, key=lambda pair: (pair[0] != pair[1], *map(CLASSES.index, pair)))
    return {
        pair: overlay(np.array(waves[pair][:: len(waves[pair]) // 16 + 1]), CLASS_COLOURS[pair[0]])
        for pair in pairs
    }
