"""Several models on the same test recordings, as `analyze` reads them from the raw signal."""

from collections.abc import Callable, Collection, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fed_ecg.analysis.classify import classify
from fed_ecg.analysis.result import Analysis
from fed_ecg.beats.prepare import Prepared, prepare
from fed_ecg.model.model import Model
from fed_ecg.parallel import in_threads, one_blas_thread
from fed_ecg.recordings.annotated import open_annotated
from fed_ecg.recordings.folders import Filed
from fed_ecg.recordings.recording import (
    NOT_A_BEAT,
    Beats,
    Cover,
    Floats,
    Integers,
    Labels,
    Recording,
)
from fed_ecg.recordings.rhythm_labels import RHYTHM_OF_ALARM
from fed_ecg.scoring import ec57, rhythms

Figures = dict[str, float | None]

TASKS = ("strips", "beats", "rhythms", "alarms")
ERRORS = ("wrong_strips", "beat_errors", "wrong_seconds")  # the figures that sum a task up
KIND_OF_ALARM = {RHYTHM_OF_ALARM[kind.lower()]: kind for kind in rhythms.CONFIRMING}


def tasks_of(labels: Labels) -> set[str]:
    """Name those of TASKS that some labels can score."""
    having = labels.finding, labels.known.any(), labels.rhythms, labels.alarm
    return {task for task, has in zip(TASKS, having, strict=True) if has}


def score_models(
    models: Sequence[Model], files: Sequence[Filed], tasks: Collection[str], lead: str | None = None
) -> list[Figures]:
    """Return each model's figures in those `tasks` that the recordings have labels for."""
    distinct = {(model.digest, model.is_personal): model for model in models}

    def outcomes(file: Filed) -> list[dict[str, Any]]:
        recording, labels = file.open(lead=lead)
        own = tasks_of(labels).intersection(tasks)
        found = analyses(list(distinct.values()), recording) if own else []
        by_task = {task: _outcomes(task, file, lead, labels, found) for task in own}
        return [{task: each[i] for task, each in by_task.items()} for i in range(len(distinct))]

    with one_blas_thread():
        by_model = zip(*in_threads(outcomes, files), strict=True)
    figures = dict(zip(distinct, map(_figures, by_model), strict=True))
    return [figures[model.digest, model.is_personal] for model in models]


def analyses(models: Sequence[Model], recording: Recording) -> list[Analysis]:
    """As `analyze` with each of some models of one architecture, but prepare the recording once."""
    prepared = _Remembered(**vars(prepare(recording, models[0].features)))
    return [
        Analysis(
            recording.name,
            recording.fs,
            recording.leads,
            prepared.signal,
            Beats(prepared.times, named.classes)[named.is_beat],
            probabilities[named.is_beat],
            named.unreadable,
            model_name="",
            named=named.episodes,
            impression=impression,
        )
        for probabilities, named, impression in (classify(model, prepared) for model in models)
    ]


@dataclass(frozen=True)
class _Remembered(Prepared):
    """It keeps its beats' features, and so do its copies with other feature sets."""

    blocks: dict[int, list[Floats]] = field(default_factory=dict)

    def map_features[Result](
        self, function: Callable[[Floats], Result], times: Floats
    ) -> Iterator[Result]:
        if (key := id(self.feature_set)) not in self.blocks:
            self.blocks[key] = list(super().map_features(np.copy, times))
        yield from map(function, self.blocks[key])


def _outcomes(
    task: str, file: Filed, lead: str | None, labels: Labels, found: Sequence[Analysis]
) -> list[Any]:
    """Return, for each analysis of one recording, what `_figures` sums up."""
    if task == "strips":
        return [(labels.finding, each.finding) for each in found]
    if task == "rhythms":
        return [rhythms.Scored(labels.rhythms, each.episodes, each.seconds) for each in found]
    if task == "alarms" and (alarm := labels.alarm):
        kind = KIND_OF_ALARM[alarm.rhythm]
        return [rhythms.Alarm(kind, alarm.is_true, x.episodes, alarm.time_s) for x in found]
    if labels.cover is not Cover.RECORDING:
        return [_of_labelled_beats(labels[labels.known], each.beats) for each in found]
    record = open_annotated(file, lead)
    fs, span = record.recording.fs, range(record.recording.length)
    return [ec57.confusion_matrix(record.annotations, each.beats, fs, span) for each in found]


def _of_labelled_beats(truth: Beats, found: Beats) -> Integers:
    """Where labels skip beats, no found beat can be told to be false."""
    matrix = np.zeros((len(ec57.ROWS),) * 2, int)
    called = found.classes_at(truth.times) if len(found) else np.full(len(truth), NOT_A_BEAT)
    np.add.at(matrix, (truth.classes, called), 1)
    return matrix


def _figures(outcomes: Sequence[dict[str, Any]]) -> Figures:
    strips, beats, stretches, alarms = ([x[task] for x in outcomes if task in x] for task in TASKS)
    figures: Figures = {}
    if strips:
        f1 = rhythms.strip_figures(*zip(*strips, strict=True))
        wrong = sum(truth != found for truth, found in strips)
        figures |= {"wrong_strips": wrong, "strip_score": f1["score"], "AF_f1": f1["AF"]}
    if beats:
        gross = ec57.figures(np.sum(beats, axis=0))
        figures |= {"beat_errors": gross["errors"], **{f"{c}_f1": gross[c]["f1"] for c in "SV"}}
    if stretches:
        groups = rhythms.episode_figures(stretches)
        figures |= {
            "wrong_seconds": groups["VT or VF"]["wrong_seconds"],
            "VT_or_VF_f1": groups["VT or VF"]["f1"],
            "VF_f1": groups["VF"]["f1"],
        }
        if groups["AF"]["seconds"]:
            figures["AF_time_f1"] = groups["AF"]["f1"]
    if alarms:
        figures["alarm_score"] = rhythms.alarm_figures(alarms)["score"]
    return figures
