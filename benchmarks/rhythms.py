"""Score rhythms from the raw signal, on patients that the model has not seen.

python benchmarks/rhythms.py --data DATABASES --folds FOLDS [PART...]

DS2 and afdb get the packaged model. Any other record gets the model of rhythm_folds.py without it.
"""

from collections.abc import Callable, Sequence
from functools import cache
from pathlib import Path
from typing import Annotated

import numpy as np
import typer
import wfdb
from rhythm_folds import fold_model

import fed_ecg
from fed_ecg.analysis.episodes import Episode, Episodes
from fed_ecg.analysis.naming import episodes_of, in_af
from fed_ecg.analysis.updates import EventUpdate
from fed_ecg.beats.cleaning import RATE, clean_recording, even_spans
from fed_ecg.beats.features.rhythm import COLUMNS, rhythm_features
from fed_ecg.beats.features.sets import BLOCK_BEATS, OUTLINED
from fed_ecg.beats.prepare import prepare
from fed_ecg.model.model import Model
from fed_ecg.model.prediction import predict
from fed_ecg.model.rhythms import read_beats
from fed_ecg.parallel import in_threads
from fed_ecg.recordings.annotations import annotations_of, beats_of, read_annotations
from fed_ecg.recordings.databases import DS1, DS2, PACED
from fed_ecg.recordings.formats import array_recording
from fed_ecg.recordings.public import read_database
from fed_ecg.recordings.recording import Beats, Floats, Labels, Q, Recording, V
from fed_ecg.recordings.rhythm_labels import RHYTHM_OF_ALARM, rhythms_of
from fed_ecg.reports.tables import percent, table
from fed_ecg.scoring import rhythms as scoring
from fed_ecg.scoring.ec57 import confusion_matrix, figures
from fed_ecg.training.packaged import noise_halves

NOISE_LEVEL = 0.5  # of each cleaned lead's RMS, which is 6 dB
ROWS = {  # the rhythms that each database marks
    "DS2": ("AF", "VT or VF", "VF", "SVT", "paced"),
    "svdb": ("VF", "paced"),
    "vfdb": ("VT or VF", "VF", "asystole"),
    "cudb": ("VT or VF", "VF"),
    "paced": ("paced",),
}
DEADLINES = {"VT or VF": 10, "asystole": 10, "AF": 60}  # seconds from an onset
Case = tuple[Recording, Labels, Model]


class Benchmark:
    def __init__(self, data: Path, folds: Path) -> None:
        self.data, self.folds, self.load = data, folds, cache(fed_ecg.load_model)
        self.noises = [second for _, second in noise_halves(data)]

    def cases(self, name: str) -> list[Case]:
        records = {"DS1": DS1, "DS2": DS2, "paced": PACED}.get(name, ())
        labelled = read_database("mitdb" if records else name, self.data, records)
        return [
            (*each, self.load(None if name == "DS2" else fold_model(self.folds, index)))
            for index, each in enumerate(labelled)
        ]

    def episodes(self) -> str:
        rows = []
        for name, groups in ROWS.items():
            cases = self.cases(name)
            clean = _figures(cases, in_threads(lambda case: _analysis(case).episodes, cases))
            noisy = _figures(cases, in_threads(self._in_noise, cases))
            rows += [
                [name, group, *_cells(clean[group]), *_cells(noisy[group])[2:]] for group in groups
            ]
        each = ["F1", "Episodes found", "False a day"]
        return table(["Data", "Rhythm", "Se", "+P", *each, *(f"Noise: {x}" for x in each)], rows)

    def live(self) -> str:
        rows = []
        for name in ("DS2", "vfdb", "cudb"):
            cases = self.cases(name)
            heard = [_monitored(recording, model) for recording, _, model in cases]
            live = _figures(cases, [episodes for episodes, _ in heard])
            for group in (group for group in ROWS[name] if group in DEADLINES):
                delays = np.concatenate(
                    [_delays(c[1], news, group) for c, (_, news) in zip(cases, heard, strict=True)]
                )
                timely = f"{(delays <= DEADLINES[group]).sum()} of {len(delays)}"
                rows.append([name, group, *_cells(live[group]), f"{np.median(delays):.1f}", timely])
        header = ["Data", "Rhythm", "Se", "+P", "F1", "Episodes found", "False a day"]
        return table([*header, "Median delay, s", "In time"], rows)

    def afdb(self) -> str:
        scored = []
        for path in sorted((self.data / "timings/afdb").glob("*.qrs")):
            fs = wfdb.read_header(path.with_suffix("")).fs
            times = beats_of(read_annotations(path), fs).times
            reference = rhythms_of(read_annotations(path.with_suffix(".atr")), fs, times[-1])
            blocks = (times[span] for span in even_spans(len(times), BLOCK_BEATS))
            within = np.concatenate([_af_by_timing(self.load(None), block) for block in blocks])
            scored.append(scoring.Scored(reference, episodes_of("AF", times, within), times[-1]))
        header = ["Records", "Se", "+P", "F1", "Episodes found", "False a day"]
        return table(header, [[str(len(scored)), *_cells(scoring.episode_figures(scored)["AF"])]])

    def strips(self) -> str:
        cases = self.cases("strips")
        truths = np.array([labels.finding for _, labels, _ in cases])

        def verdicts(case: Case) -> tuple[str, bool, bool]:
            analysis = _analysis(case)
            has_vf = any(episode.rhythm == "VF" for episode in analysis.episodes)
            return analysis.finding, V in analysis.beats.classes, has_vf

        findings, has_v, has_vf = map(np.array, zip(*in_threads(verdicts, cases), strict=True))
        found = scoring.strip_figures(truths.tolist(), findings.tolist())
        found |= {f"{x} with a V": 100 * has_v[truths == x].mean() for x in ("normal", "other")}
        return table([*found, "With VF"], [[*map(percent, found.values()), str(has_vf.sum())]])

    def alarms(self) -> str:
        kinds = {RHYTHM_OF_ALARM[kind.lower()]: kind for kind in scoring.CONFIRMING}
        found = scoring.alarm_figures(
            scoring.Alarm(
                kinds[alarm.rhythm], alarm.is_true, _analysis(case).episodes, alarm.time_s
            )
            for case in self.cases("alarms")
            for alarm in [case[1].alarm]
        )
        outcomes = ("tp", "fn", "tn", "fp")
        rows = [
            [name, *(str(found[kind].get(x, 0)) for x in outcomes)] for name, kind in kinds.items()
        ]
        header = ["Alarm", "True, confirmed", "True, missed", "False, rejected", "False, confirmed"]
        return f"{table(header, rows)}\n\nScore: {found['score']}"

    def beats(self) -> str:
        rows = []
        for name in ("DS1", "svdb", "paced"):
            cases = self.cases(name)
            for method, find in (("Classifier alone", _classifier_alone), ("With rhythms", _beats)):
                matrix = sum(in_threads(lambda case, find=find: _confusion(case, find), cases))
                found, paced = figures(matrix), f"{matrix[Q, Q]:,} of {matrix[Q].sum():,}"
                scores = [percent(found[x]["f1"]) for x in "SV"]
                rows.append([name, method, f"{found['errors']:,}", *scores, paced])
        return table(["Data", "Method", "Errors", "S F1", "V F1", "Q found"], rows)

    def _in_noise(self, case: Case) -> Episodes:
        """Add the three noises at equal power, from the half of each that training never heard."""
        signal = clean_recording(case[0])
        noise = sum(np.resize(x / x.std(axis=0), (len(signal), 2)) for x in self.noises)
        noise = noise[:, : signal.shape[1]]
        noisy = signal + NOISE_LEVEL * signal.std(axis=0) * noise / noise.std(axis=0)
        return fed_ecg.analyze(array_recording(noisy, RATE), model=case[2]).episodes


def _analysis(case: Case) -> fed_ecg.Analysis:
    return fed_ecg.analyze(case[0], model=case[2])


def _beats(case: Case) -> Beats:
    return _analysis(case).beats


def _classifier_alone(case: Case) -> Beats:
    prepared = prepare(case[0], case[2].features)
    return Beats(prepared.times, predict(case[2], prepared.features()).argmax(axis=1))


def _confusion(case: Case, find: Callable[[Case], Beats]) -> np.ndarray:
    recording, labels, _ = case
    reference = annotations_of(labels, recording.fs)
    return confusion_matrix(reference, find(case), recording.fs, range(recording.length))


def _af_by_timing(model: Model, times: Floats) -> np.ndarray:
    features = np.zeros((len(times), OUTLINED.size), np.float32)
    features[:, [OUTLINED.columns.index(name) for name in COLUMNS]] = rhythm_features(times)[0]
    return in_af(read_beats(model, features))


def _monitored(recording: Recording, model: Model) -> tuple[Episodes, list[tuple[float, str]]]:
    """Return the episodes, and the time and rhythm of each report, to a second."""
    monitor = fed_ecg.Monitor(recording.fs, len(recording.leads), model)
    signal, size = recording.read(0, recording.length), round(recording.fs)
    ends = range(size, len(signal) + size, size)
    heard = [(end / size, x) for end in ends for x in monitor.push(signal[end - size : end])]
    heard += [(recording.seconds, update) for update in monitor.finish()]
    events = [(time, update) for time, update in heard if isinstance(update, EventUpdate)]
    episodes = [Episode(*x[:3], x.beats) for _, x in events if not x.ongoing]
    return episodes, [(time, x.event) for time, x in events if x.ongoing]


def _delays(labels: Labels, news: Sequence[tuple[float, str]], group: str) -> list[float]:
    """Return the seconds from the onset of each reference episode to the next report of its kind."""
    rhythms, least = scoring.GROUPS[group]
    spans: list[tuple[float, float]] = []
    for start, stop, rhythm in labels.rhythms:
        if rhythm in rhythms:
            spans.append((spans.pop()[0] if spans and spans[-1][1] == start else start, stop))
    times = np.array([*(time for time, event in news if event in rhythms), np.inf])
    return [times[times > start][0] - start for start, stop in spans if stop - start >= least]


def _figures(cases: Sequence[Case], found: Sequence[Episodes]) -> dict[str, dict]:
    pairs = zip(cases, found, strict=True)
    return scoring.episode_figures(
        [
            scoring.Scored(labels.rhythms, x, recording.seconds)
            for (recording, labels, _), x in pairs
        ]
    )


def _cells(found: dict) -> list[str]:
    if not found["seconds"]:
        return ["", "", "", "", f"{found['false_per_day']:.1f}"]
    seen = f"{found['seen']} of {found['episodes']}"
    return [
        *(percent(found[x]) for x in ("se", "ppv", "f1")),
        seen,
        f"{found['false_per_day']:.1f}",
    ]


def main(
    data: Annotated[Path, typer.Option(help="The folder of databases, with timings/afdb.")],
    folds: Annotated[Path, typer.Option(help="What rhythm_folds.py wrote.")],
    parts: Annotated[list[str] | None, typer.Argument()] = None,
) -> None:
    benchmark = Benchmark(data, folds)
    for part in parts or ("episodes", "afdb", "strips", "alarms", "beats", "live"):
        print(f"## {part}\n\n{getattr(benchmark, part)()}\n", flush=True)


if __name__ == "__main__":
    typer.run(main)
