"""Progress messages. They go through `logging`, so a program can route or silence them."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from textwrap import indent

FLOWER_PREFIX = "fed-ecg | "  # marks our lines in Flower's log

log = logging.getLogger("fed_ecg")


def show_progress(prefix: str = "") -> None:
    """Print the messages, each line behind `prefix`, unless they already go somewhere."""

    class Printer(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            print(indent(record.getMessage(), prefix, lambda _: True), flush=True)

    if not log.hasHandlers():
        log.addHandler(Printer())
        log.setLevel(logging.INFO)


@contextmanager
def quietly() -> Iterator[None]:
    """Let only warnings through."""

    def is_warning(record: logging.LogRecord) -> bool:
        return record.levelno >= logging.WARNING

    log.addFilter(is_warning)
    try:
        yield
    finally:
        log.removeFilter(is_warning)
