"""Terminal output: results on standard output, and notes and progress on standard error."""

import logging
import re
import sys
import textwrap
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from shutil import get_terminal_size

from stationcast.utils.notes import Note, format_cli_option
from stationcast.utils.progress import logger

_CONTROL_CHARACTER_PATTERN = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def _sanitize_text(text: str) -> str:
    """Replace control characters, so that names from a file cannot inject escape sequences."""
    return _CONTROL_CHARACTER_PATTERN.sub("?", text)


def print_lines(*lines: str) -> None:
    print(_sanitize_text("\n".join(lines)))


def print_paragraph(text: str) -> None:
    print_lines(textwrap.fill(text, min(get_terminal_size().columns, 100), break_on_hyphens=False))


def print_to_stderr(*messages: str) -> None:
    for message in messages:
        text = message.format_message(format_cli_option) if isinstance(message, Note) else message
        print(_sanitize_text(text), file=sys.stderr)


def print_columns(
    header: Sequence[str], rows: Iterable[Sequence[str]], right_aligned: Sequence[bool] = ()
) -> None:
    """Print a table. By default all columns but the first are right-aligned. Headers may wrap."""
    right_aligned = right_aligned or [False, *[True] * len(header)]
    header_lines = [name.split("\n") for name in header]
    header_height = max(map(len, header_lines))
    header_rows = list(
        zip(*([""] * (header_height - len(lines)) + lines for lines in header_lines))
    )
    body = list(rows)
    widths = [max(map(len, cells)) for cells in zip(*header_rows, *body)]
    for row in [*header_rows, ["─" * width for width in widths], *body]:
        cells = (
            cell.rjust(cell_width) if is_right_aligned else cell.ljust(cell_width)
            for cell, cell_width, is_right_aligned in zip(row, widths, right_aligned)
        )
        print_lines("  ".join(cells).rstrip())


class _ProgressLogHandler(logging.Handler):
    """Send progress to `update_spinner`, or else print it every 5 s. Always print warnings."""

    def __init__(self, update_spinner: Callable[[str], None] | None) -> None:
        super().__init__()
        self.update_spinner = update_spinner
        self.last_print_time = time.monotonic()

    def emit(self, record: logging.LogRecord) -> None:
        if record.levelno >= logging.WARNING:
            print_to_stderr(record.getMessage())
        elif self.update_spinner:
            self.update_spinner(_sanitize_text(record.getMessage()))
        elif time.monotonic() - self.last_print_time > 5:
            self.last_print_time = time.monotonic()
            print_to_stderr(f"... {record.getMessage()}")


@contextmanager
def show_progress() -> Iterator[None]:
    """Show progress as a spinner on a terminal, and as occasional lines in a log."""
    handler = _ProgressLogHandler(None)
    status = None
    if sys.stderr.isatty():
        from rich.console import Console
        from rich.text import Text

        status = spinner = Console(stderr=True).status("Working")
        handler = _ProgressLogHandler(lambda text: spinner.update(Text(text)))
        status.start()
    logger.setLevel(logging.INFO)
    logger.addHandler(handler)
    try:
        yield
    finally:
        logger.removeHandler(handler)
        if status:
            status.stop()
