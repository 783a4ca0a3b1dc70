"""Self-contained HTML pages from the templates beside this file."""

from jinja2 import Environment, PackageLoader, StrictUndefined

from fed_ecg.summary.wording import clock, duration, extent, full_name, share


def _figure(value: float | None, unit: str = "") -> str:
    return "–" if value is None else f"{value:.0f}{unit}"


_TEMPLATES = Environment(
    loader=PackageLoader("fed_ecg.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    optimized=False,  # folding constants takes a command longer than it saves
)
_TEMPLATES.filters.update(
    clock=clock,
    duration=duration,
    extent=extent,
    figure=_figure,
    full_name=full_name,
    share=share,
    thousands="{:,}".format,
)


def render(template_name: str, **context: object) -> str:
    """Fill a template. Every value is escaped unless it is `Markup`, as charts are."""
    return _TEMPLATES.get_template(template_name).render(context)
