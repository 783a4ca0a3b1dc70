"""Score the review protocol from the raw signal, beside random questions and 5 labelled minutes.

python benchmarks/review.py --data MITDB [--clients DIR] [--model FILE] [--out DIR] [--plot SVG]

The patients are DS2, or the records in --clients. The model must not have seen them.
"""

from collections import defaultdict
from collections.abc import Iterator
from copy import copy
from pathlib import Path
from typing import Annotated

import numpy as np
import typer

import fed_ecg
from fed_ecg.files import write_text
from fed_ecg.recordings.annotated import AnnotatedRecord, read_annotated
from fed_ecg.recordings.annotations import write_annotations
from fed_ecg.recordings.databases import DS2, folder_records, mitdb_records
from fed_ecg.recordings.recording import Beats, Floats, Integers, S
from fed_ecg.recordings.saved_labels import LABELS
from fed_ecg.reports.charts import line_chart
from fed_ecg.reports.tables import percent, table
from fed_ecg.reviewing.session import Session, ask_oracle
from fed_ecg.scoring.ec57 import confusion_matrix, errors, figures
from fed_ecg.training.labelling import is_near

SCORED_FROM = 300  # seconds
BUDGETS = (0, 2, 5, 10, 15, 20, 30, 40, 50)
TABULATED = (0, 10, 20, 50)
COMPARED = (20, 50)
RANDOM_SEEDS = 3
STYLE = (
    '<svg xmlns="http://www.w3.org/2000/svg" style="background:#fff;font:12px sans-serif" {}'
    "<style>.axes{{fill:#5b6775}}.axes line{{stroke:#dfe4ea}}.trace{{fill:none}}</style>{}</svg>\n"
)


def score(record: AnnotatedRecord, found: Beats, without: Floats | None = None) -> Integers:
    """Count all beats after minute 5, or all but those at some times."""
    reference, fs = record.annotations, record.recording.fs
    if without is not None:
        reference, asked = copy(reference), is_near(reference.sample / fs, without)
        reference.symbol = [
            '"' if gone else s for s, gone in zip(reference.symbol, asked, strict=True)
        ]
        kept = ~is_near(found.times, without)
        found = Beats(found.times[kept], found.classes[kept])
    span = range(round(SCORED_FROM * fs), record.recording.length)
    return confusion_matrix(reference, found, fs, span)


def chosen(session: Session, record: AnnotatedRecord) -> Iterator[tuple[int | str, Beats, Floats]]:
    """Yield each budget, and where the page first says "settled", the beats and the asked times."""
    settled = False
    for count in range(BUDGETS[-1] + 1):
        ask_oracle(session, record.beats, count - len(session.saved.steps))
        stops: list[int | str] = [count] * (count in BUDGETS)
        if not settled and (settled := session.settled or count == BUDGETS[-1]):
            stops.append("settled")
        asked = np.sort([step.times[0] for step in session.saved.steps])
        for stop in stops:
            yield stop, session.result("")[0].beats, asked


def at_random(session: Session, record: AnnotatedRecord, seed: int) -> Iterator[tuple[int, Beats]]:
    """The same learner, asked about beats drawn at random."""
    order = np.random.default_rng([seed, len(session.times)]).permutation(session.times)
    for asked, budget in zip((0, *BUDGETS), BUDGETS, strict=False):
        times = order[asked:budget]
        answers = record.beats.classes_at(times)
        for answer in np.unique(answers):
            session.answer(LABELS[answer], times[answers == answer])
        yield budget, session.result("")[0].beats


def row(name: str, runs: list[list[Integers]]) -> list[str]:
    """Summarise the patients' matrices, as a mean over the runs."""
    matrices = np.sum(runs, axis=0)
    total = matrices.sum(axis=0)
    rest = total - matrices[matrices[:, S].sum(axis=1).argmax()]
    scores = figures(total)["S"], figures(rest)["S"], figures(total)["V"], figures(total)["F"]
    return [name, f"{errors(total) / len(runs):,.0f}", *(percent(each["f1"]) for each in scores)]


def plot(path: Path, curves: dict[str, list[float]], minutes: float) -> None:
    colours = dict(zip(curves, ("#1f63b0", "#d97c00"), strict=True))
    series = {name: (BUDGETS, values) for name, values in curves.items()}
    name = "5 labelled minutes"
    chart = str(
        line_chart(
            series,
            "Questions a patient",
            "Errors after minute 5",
            reference=(name, minutes),
            colours=colours,
            width=640,
            height=320,
        )
    )
    legend = "".join(
        f'<text x="600" y="{26 + 17 * i}" text-anchor="end" fill="{colour}">{text}</text>'
        for i, (text, colour) in enumerate((colours | {f"{name} (dashed)": "#1c2530"}).items())
    )
    opening, _, body = chart[: chart.index("</svg>")].removeprefix("<svg ").partition("\n")
    write_text(path, STYLE.format(opening, body + legend))


def main(
    data: Annotated[Path | None, typer.Option(help="The MIT-BIH folder.")] = None,
    clients: Annotated[Path | None, typer.Option(help="Records to use in place of DS2.")] = None,
    model: Annotated[Path | None, typer.Option(help="Default: the packaged model.")] = None,
    out: Annotated[Path | None, typer.Option(help="For each budget's annotations.")] = None,
    svg: Annotated[Path | None, typer.Option("--plot", help="The plot to write.")] = None,
) -> None:
    start = fed_ecg.load_model(model)
    paths = folder_records(clients) if clients else mitdb_records(DS2, data)
    scores: dict[tuple, list[Integers]] = defaultdict(list)
    labels, until_settled = [], []
    for path in paths:
        record = read_annotated(path)
        personal = fed_ecg.personalize(path, "atr", SCORED_FROM / 60, start)
        by_minutes = fed_ecg.analyze(path, model=personal).beats
        scores["minutes",].append(score(record, by_minutes))
        labels.append(len(record.beats.between(0, SCORED_FROM)))
        fresh = Session(record.recording, start)
        for budget, found, asked in chosen(copy(fresh), record):
            scores["chosen", budget].append(score(record, found))
            until_settled += [len(asked)] * (budget == "settled")
            if budget in COMPARED:
                scores["chosen unasked", budget].append(score(record, found, asked))
                scores["minutes unasked", budget].append(score(record, by_minutes, asked))
            if out and budget in TABULATED:
                write_annotations(
                    out / str(budget) / f"{path.name}.fed", found, record.recording.fs
                )
        for seed in range(RANDOM_SEEDS):
            for budget, found in at_random(copy(fresh), record, seed):
                scores["random", budget, seed].append(score(record, found))

    random = {b: [scores["random", b, seed] for seed in range(RANDOM_SEEDS)] for b in BUDGETS}
    header = ["Errors", "S F1", "S F1, rest", "V F1", "F F1"]
    rows = [row(f"{b} chosen" if b else "none", [scores["chosen", b]]) for b in TABULATED]
    rows += [row(f"until settled: {np.mean(until_settled):.0f}", [scores["chosen", "settled"]])]
    rows += [row(f"{b} at random", random[b]) for b in TABULATED[1:]]
    beats = figures(sum(scores["chosen", 0]))["beats"]
    print(f"All {beats:,} beats after minute 5 of {len(paths)} patients")
    print(table(["Questions", *header], rows), end="\n\n")

    rows = []
    for budget in COMPARED:
        beats = figures(sum(scores["chosen unasked", budget]))["beats"]
        for name, kind in ((f"{budget} questions", "chosen"), ("5 minutes", "minutes")):
            rows.append([*row(name, [scores[f"{kind} unasked", budget]]), f"{beats:,}"])
    rows.append([*row("5 minutes", [scores["minutes",]]), "all"])
    print(f"The same unasked beats. 5 minutes are {np.mean(labels):.0f} labels a patient")
    print(table(["Labels", *header, "Beats"], rows), end="\n\n")

    last = np.array(scores["chosen", BUDGETS[-1]])
    worst = [f"{paths[i].name}: {errors(last[i])}" for i in np.argsort(-errors(last))[:6]]
    detection = last[:, 5:].sum() + last[:, :, 5:].sum()
    print(f"After {BUDGETS[-1]} questions: {detection} errors are missed or false beats.")
    print(f"Most errors: {', '.join(worst)}")
    if svg:
        curves = {
            "chosen questions": [errors(sum(scores["chosen", b])) for b in BUDGETS],
            "random questions": [errors(np.array(random[b])).sum(axis=1).mean() for b in BUDGETS],
        }
        plot(svg, curves, errors(sum(scores["minutes",])))


if __name__ == "__main__":
    typer.run(main)
