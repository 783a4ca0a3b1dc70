"""The figures of sites as rows of text, for a terminal and for a page."""

from typing import Any, NamedTuple

HEADINGS = {
    "wrong_strips": "Wrong strips",
    "strip_score": "Challenge score",
    "AF_f1": "AF F1",
    "beat_errors": "Beat errors",
    "S_f1": "S F1",
    "V_f1": "V F1",
    "wrong_seconds": "Wrong seconds",
    "VT_or_VF_f1": "VT or VF F1",
    "VF_f1": "VF F1",
    "AF_time_f1": "AF F1, by time",
    "alarm_score": "Alarm score",
    "held_out_beats": "Beat classes",
    "held_out_rhythms": "Rhythms of beats",
    "held_out_waves": "VT or VF, in 0.18 s",
    "held_out_findings": "Findings",
}
HELD_OUT = (
    "These are mistakes on each site's own held-out labels. They are no test, since the guard chose"
    " the models by them. For a test, give other patients with --test."
)


class Table(NamedTuple):
    title: str
    header: list[str]
    rows: list[list[str]]
    remark: str = ""


def figure_tables(metrics: dict[str, Any]) -> list[Table]:
    """Return the figures on test recordings, or else those on the sites' held-out labels."""
    tests = [_test_table(kind, test) for kind, test in metrics["tests"].items()]
    return tests or [held_out_table(metrics["sites"])]


def held_out_table(sites: dict[str, Any]) -> Table:
    rows = [
        [name, HEADINGS[f"held_out_{task}"], *(f"{count:,}" for count in mistakes.values())]
        for name, site in sites.items()
        for task, mistakes in site["mistakes"].items()
        if any(mistakes.values())
    ]
    nothing = (
        "No site holds out any labels, so nothing is scored. For figures, give other patients with"
        " --test."
    )
    header = ["Site", "Mistakes in", "Public", "Shared", "Own"]
    remark = HELD_OUT + " No model made any." * (not rows)
    has_any = any(site["mistakes"] for site in sites.values())
    return Table("Held-out labels", header, rows, remark if has_any else nothing)


def holdings_table(sites: dict[str, Any]) -> Table:
    rows = [
        [name, *(f"{count:,}" for count in site["recordings"].values()), site["model"]]
        for name, site in sites.items()
    ]
    header = ["Site", "Learnt from", "Held out", "With nothing to teach", "Its model"]
    return Table("The sites' recordings", header, rows)


def comparison_rows(comparison: dict[str, Any]) -> Table:
    rows, pooled = comparison["rows"], comparison["pooled"]
    configs = dict.fromkeys(row["config"] for row in rows)
    header = ["Sites", "Errors", "Public", "Alone", "Federated", "Pooled", "Gap closed"]
    cells = [
        [
            _count(row["sites"], row["kind"]) + f", {row['config']}" * (len(configs) > 1),
            HEADINGS[row["measure"]],
            *(_number(row[key], 1) for key in ("public", "alone", "federated", "pooled")),
            "-" if row["gap_closed"] is None else f"{row['gap_closed']:.0f} %",
            "{change:+,.1f} on {alone:,.1f} ({site})".format(**row["worst_site"]),
            _lacking(row["lacking"]) if row["lacking"] else "-",
        ]
        for row in rows
        if row["public"] or row["alone"] or row["federated"]
    ]
    remark = (
        f"Errors of each site's own model on the {comparison['scored_on']}, as means over the sites"
        f" and {_count(len(comparison['seeds']), 'seed')}.\nAlone is `{comparison['against']}`"
        + f", and pooled is `{pooled}`" * bool(pooled)
        + '. "Gap closed" is the share of the way from alone to pooled.'
    )
    return Table("", [*header, "Worst site against alone", "Site without a rhythm"], cells, remark)


def _test_table(kind: str, test: dict[str, Any]) -> Table:
    models = [("public", test["public"]), ("shared", test["shared"]), *test["sites"].items()]
    rows = [
        [name, *(_number(x, key.endswith(("f1", "score"))) for key, x in figures.items())]
        for name, figures in models
    ]
    title = f"{kind.capitalize()}s, on {_count(test['recordings'], 'test recording')}"
    return Table(title, ["Model", *(HEADINGS[key] for key in test["public"])], rows)


def _lacking(site: dict[str, Any]) -> str:
    figures = "{own:.1f} (alone {own_alone:.1f}), others {others:.1f}".format(**site)
    return f"{site['site']}: {HEADINGS[site['figure']]} {figures}"


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"


def _number(value: float | None, digits: int) -> str:
    return "-" if value is None else f"{value:,.{digits:d}f}"
