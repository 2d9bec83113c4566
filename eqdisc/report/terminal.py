"""A result in the terminal."""

import sys
from pathlib import Path

from rich.console import Console
from rich.text import Text

from eqdisc.fitted.model import FittedModel
from eqdisc.fitted.notation import printable

_COLOURS = {
    "supported": "green",
    "approximate": "cyan",
    "ambiguous": "yellow",
    "poor_fit": "red",
    "uninformative": "default",
}


def summary(result: FittedModel) -> str:
    """The verdict with its findings, the equations, their constants and what is known of the error."""
    return str(result)


def show(result: FittedModel, report_path: str | Path) -> None:
    """Print the summary, in colour on a terminal, and then where the report is."""
    encoding = sys.stdout.encoding or "utf-8"
    lines = f"{summary(result)}\n\nReport: {printable(str(report_path))}"
    # A Text is never read as markup.
    text = Text(lines.encode(encoding, "backslashreplace").decode(encoding))
    text.highlight_regex(r"\AVerdict: .*", f"bold {_COLOURS[result.verdict]}")
    text.highlight_regex(r"(?m)^  d.+/d.+ = .*", "bold")
    Console(soft_wrap=True).print(text)
