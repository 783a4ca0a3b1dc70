"""Results as Markdown tables, which read as well in a terminal as in a document."""

from collections.abc import Sequence
from typing import Any

from fed_ecg.reports.site_tables import Table, comparison_rows, figure_tables

SYNTHETIC = "SYNTHETIC data: these figures say nothing about real ECG."
CONTROL = "Alone, each patient takes the same steps of training as federated, but shares nothing."
REVIEWED = (
    "REVIEW protocol: the reference answered questions about chosen beats, test beats among them,"
    " and all beats are scored. Don't set these figures beside those of labelled minutes."
)


def percent(value: float | None) -> str:
    return "-" if value is None else f"{value:.1f}"


def caveats(results: dict[str, Any]) -> list[str]:
    """Say what a reader of a run's or a comparison's figures must know."""
    reviewed = [REVIEWED] * (results.get("protocol") == "review")
    return [SYNTHETIC] * results["synthetic"] + reviewed + results.get("notes", [])


def verdict(metrics: dict[str, Any]) -> str:
    """Say what the guard made of a run's last aggregate, if there was one."""
    judged = metrics.get("verdict")
    return f"The guard's verdict: {judged['reason']}." if judged else ""


def table(header: Sequence[str], rows: Sequence[Sequence[object]]) -> str:
    """Lay out cells, the first column to the left and the others to the right."""
    cells = [[str(cell).replace("|", "\\|") for cell in row] for row in (header, *rows)]
    widths = [max(3, *map(len, column)) for column in zip(*cells, strict=True)]
    cells.insert(1, ["-" * widths[0], *("-" * (width - 1) + ":" for width in widths[1:])])
    lines = (
        [row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:], strict=True)]
        for row in cells
    )
    return "\n".join(f"| {' | '.join(line)} |" for line in lines)


def models_of(figures: dict[str, Any]) -> dict[str, Any]:
    """Name the models that a run's or a patient's figures tell of, the final ones last."""
    if "alone" in figures:
        return {"public": figures["public"], "alone": figures["alone"], "federated": figures}
    return {"public": figures["public"], "personal": figures}


def run_table(metrics: dict[str, Any]) -> str:
    """Summarise one run: the public model against the personal ones."""
    lines = _patient_lines(metrics) if "patients" in metrics else _site_lines(metrics)
    return "\n".join(filter(None, [*lines, verdict(metrics), *caveats(metrics)]))


def _site_lines(metrics: dict[str, Any]) -> list[str]:
    heading = f"{metrics['config']}, seed {metrics['seed']}: {len(metrics['sites'])} sites"
    return [heading, *(f"\n{x.title}\n{_text(x)}" for x in figure_tables(metrics))]


def _text(figures: Table) -> str:
    cells = table(figures.header, figures.rows) if figures.rows else ""
    return "\n\n".join(filter(None, [cells, figures.remark]))


def _patient_lines(metrics: dict[str, Any]) -> list[str]:
    header = ["Model", "Errors", *(f"{c} {rate}" for c in "SVF" for rate in ("Se", "+P", "F1"))]
    rows = [
        [name, f"{figures['errors']:,}", *(percent(x) for c in "SVF" for x in figures[c].values())]
        for name, figures in models_of(metrics).items()
    ]
    rest = metrics["S_without_largest"]
    return [
        f"{metrics['config']}, seed {metrics['seed']}: {metrics['beats']:,} beats"
        f" of {len(metrics['patients'])} patients",
        table(header, rows),
        CONTROL * ("alone" in metrics),
        f"S F1 without record {rest['record']}: {percent(rest['f1'])}."
        f" Calibration error: {metrics['calibration_error']:.2f} %.",
    ]


def comparison_table(comparison: dict[str, Any]) -> str:
    """Summarise several configs: means over seeds, and changes with their 95 % intervals."""
    if comparison.get("protocol") == "sites":
        return "\n".join([_text(comparison_rows(comparison)), *caveats(comparison)])

    def change(estimate: dict[str, Any], digits: int) -> str:
        values = estimate["change"], *estimate["interval"]
        return (
            "{} ({} to {})".format(*(f"{x:+,.{digits}f}" for x in values)) if any(values) else "-"
        )

    header = ["Config", "Errors", "Change", "S F1", "Change", "S F1, rest", "V F1", "F F1", "ECE"]
    rows = [
        [
            name,
            *(f"{row['errors']['mean']:,.0f}", change(row["errors"], 0)),
            *(percent(row["S"]["mean"]), change(row["S"], 1), percent(row["S_without_largest"])),
            *(
                percent(row["V"]["mean"]),
                percent(row["F"]["mean"]),
                f"{row['calibration_error']:.2f}",
            ),
            "{change:+,.0f} ({record})".format(**row["worst_patient"])
            * (name != comparison["against"]),
        ]
        for name, row in comparison["configs"].items()
    ]
    legend = (
        f"Means of {len(comparison['seeds'])} seeds. Changes are from `{comparison['against']}`, with"
        f" 95 % intervals from a paired bootstrap over the {comparison['patients']} patients.\n"
        '"S F1, rest" leaves out the patient with the most S beats. ECE: calibration error, %.'
    )
    return "\n".join([table([*header, "Worst patient"], rows), "", legend, *caveats(comparison)])
