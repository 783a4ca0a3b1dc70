"""Self-contained HTML pages from the templates beside this file."""

from jinja2 import Environment, PackageLoader, StrictUndefined


def clock(seconds: float) -> str:
    """Spell a time since the start of a recording as h:mm:ss."""
    minutes, second = divmod(int(seconds), 60)
    return f"{minutes // 60}:{minutes % 60:02}:{second:02}"


def duration(seconds: float) -> str:
    """Spell a length of time in the two units that suit it."""
    if seconds < 59.95:
        return f"{seconds:.1f}".removesuffix(".0") + " s"
    if seconds < 3599.5:
        return "{} min {} s".format(*divmod(round(seconds), 60)).removesuffix(" 0 s")
    return "{} h {} min".format(*divmod(round(seconds / 60), 60)).removesuffix(" 0 min")


_TEMPLATES = Environment(
    loader=PackageLoader("fed_ecg.reports"),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_TEMPLATES.filters.update(clock=clock, duration=duration, thousands="{:,}".format)


def render(template_name: str, **context: object) -> str:
    """Fill a template. Every value is escaped unless it is `Markup`, as charts are."""
    return _TEMPLATES.get_template(template_name).render(context)
