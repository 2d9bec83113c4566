"""What is said first about a result, for a terminal, a notebook or the top of the report."""

import math
import textwrap
from dataclasses import dataclass
from functools import cache, cached_property
from importlib.resources import files
from typing import Any

lazy import jinja2
lazy from markupsafe import Markup

from eqdisc.data.inputs import DOSE
from eqdisc.data.trajectories import Array
from eqdisc.expressions.digits import rounded
from eqdisc.expressions.tree import to_sympy
from eqdisc.fields.neural import NeuralField
from eqdisc.fitted.constants import rows, subject_rows
from eqdisc.fitted.model import FittedModel
from eqdisc.fitted.notation import MATHML, TEXT, Notation, Written, as_text, printable, written
from eqdisc.fitted.rounding import tolerances
from eqdisc.search.score import Alternative
from eqdisc.theory.budget import ASSUMPTIONS

_WIDTH = 100
_MOST_ROWS = 12
_RULES = {"hold": "is held", "linear": "is linear", "cubic": "follows a cubic spline"}
_HEADINGS = {
    "supported": "Equations",
    "ambiguous": "The most probable of the equations that fit",
    "approximate": "Equations that forecast well, though they are not exact",
    "poor_fit": "The best equations found, which do not explain the data",
}


@dataclass(frozen=True)
class Summary:
    """The words and rounded numbers that every view of a `result` shares."""

    result: FittedModel

    @property
    def verdict(self) -> str:
        return self.result.verdict.replace("_", " ")

    @property
    def presents(self) -> bool:
        """Whether there are equations, and the data say enough to show them."""
        return self.result.formula is not None and self.result.verdict != "uninformative"

    @property
    def heading(self) -> str:
        if self.result.verdict == "uninformative":
            return "These data support no equation, so none is shown"
        if self.presents:
            return _HEADINGS[self.result.verdict]
        network = f"network with {len(self.result.source.parameters):,} weights"
        return f"The formula, and a {network}" if self.equations() else f"A {network}, which has no equations to print"

    @cached_property
    def _tolerances(self) -> Array:
        return tolerances(self.result, self.result.source)

    def equations(self, notation: Notation = MATHML) -> list[Written]:
        source = self.result.source
        if self.result.verdict == "uninformative":
            return []
        if isinstance(source, NeuralField) and not source.stands_alone:
            equations = written(source.known, notation)
            for equation in equations[source.driven]:
                equation.terms.append(notation.plus + notation.name("network"))
            return equations
        return (
            written(formula, notation, self._tolerances, self.result.statements)
            if (formula := self.result.formula)
            else []
        )

    @property
    def tables(self) -> list[list[list[str]]]:
        """The constants that all runs share, and those of each run. Each table has its header first."""
        result = self.result
        if not (self.presents and result.formula):
            return []
        found = [*rows(result), *subject_rows(result)]
        # A term's factors come in the order that they have in the equations.
        terms = {str(to_sympy(part.expr)): as_text(part.expr) for part in result.formula.free}
        supported = any(not math.isnan(row.support) for row in found)
        shared = [["equation", "term" if terms else "constant", "value", "95% interval", *["support"] * supported]]
        by_run: dict[str, dict[str, str]] = {}
        for row in found:
            value, low, high = (rounded(number, row.error) for number in (row.value, row.low, row.high))
            if row.run:
                by_run.setdefault(row.run, {})[f"{row.name} (95% interval)"] = f"{value} ({low} to {high})"
            else:
                name = terms.get(row.name, row.name)
                shared.append([row.equation, name, value, f"{low} to {high}", *[_percent(row.support)] * supported])
        own = [["run", *next(iter(by_run.values()), {})], *([run, *cells.values()] for run, cells in by_run.items())]
        return [table for table in (shared, own) if len(table) > 1]

    @property
    def assumptions(self) -> str:
        """What the budget rests on, if it could be worked out."""
        listed = [
            f"{ASSUMPTIONS[name]} as {entry.value:.3g} ({entry.source})"
            for name, entry in self.result.budget.assumptions.items()
        ]
        return f"It takes {', '.join(listed[:-1])} and {listed[-1]}." * math.isfinite(self.result.budget.E_total)

    @property
    def bounds(self) -> list[str]:
        """The error budget if it says something or was asked for, and the certificate, in a paragraph each."""
        budget, certificate = self.result.budget, self.result.certificate
        if self.result.verdict == "uninformative":
            return []
        asked = any(self.result.settings.get(name) is not None for name in ("lipschitz", "offset", "noise_bound"))
        return [
            *[budget.statement + f" {self.assumptions}" * (not budget.vacuous)] * (asked or not budget.vacuous),
            *([certificate["statement"]] if certificate else []),
        ]

    @property
    def inputs(self) -> str:
        """What the inputs that the equations read do between samples."""
        rules = {name: rule for name, rule in self.result.between.items() if self.result.reads(name) and rule != DOSE}
        stated = "; ".join(f"{name} {_RULES[rule]}" for name, rule in rules.items())
        if len(rules) > 3 and len(kinds := set(rules.values())) == 1:
            stated = f"every input {_RULES[kinds.pop()]}"
        return (
            f"Between samples, {stated}."
            if rules and self.result.verdict != "uninformative" and not self.result.source.signature.interval
            else ""
        )

    def text(self) -> str:
        lines = [f"Verdict: {self.verdict}"]
        for finding in self.result.findings:
            lines += _wrapped(str(finding), "  - ", "    ")
        lines += ["", self.heading + (":" if self.equations() else ".")]
        for equation in self.equations(TEXT):
            lines.append(f"  {equation.left} = {equation.terms[0]}")
            for term in equation.terms[1:]:
                lines += [" " * (len(equation.left) + 4)] * (len(lines[-1] + term) > _WIDTH)
                lines[-1] += term
        lines += _wrapped(self.inputs, "  ", "  ")
        for table in self.tables:
            lines += ["", *aligned(table[: _MOST_ROWS + 1])]
            if len(table) > _MOST_ROWS + 1:
                lines.append(f"  and {len(table) - 1 - _MOST_ROWS} more, in the report and in result.constants")
        for paragraph in self.bounds:
            lines += ["", *_wrapped(paragraph)]
        return "\n".join(lines)

    def html(self) -> str:
        return template("eqdisc.report", "summary.html").render(summary=self, result=self.result, most=_MOST_ROWS)


class BySize(dict[int, Alternative]):
    """The best model of each size, which prints as a table."""

    def __init__(self, result: FittedModel):
        super().__init__(sorted({option.size: option for option in reversed(result.options)}.items()))
        self._result = result

    def equations(self, size: int, notation: Notation) -> list[Written]:
        return written(self[size].source, notation, tolerances(self._result, self[size].source))

    def __repr__(self) -> str:
        if not self:
            return "No terms were chosen for this model, so there are no other sizes."
        table = [["terms", "residual", "equations"]]
        for size, option in self.items():
            first, *later = map(str, self.equations(size, TEXT))
            table.append([f"{size}{'' if option.score else ' (chosen)'}", f"× {rounded(option.misfit)}", first])
            table += [["", "", equation] for equation in later]
        return "\n".join(aligned(table))


@cache
def template(package: str, name: str) -> Any:
    """A Jinja template that escapes whatever it is given."""
    options = jinja2.Environment(autoescape=True, trim_blocks=True, undefined=jinja2.StrictUndefined)
    options.filters |= {"rounded": rounded, "typeset": _typeset}
    return options.from_string(files(package).joinpath(name).read_text(encoding="utf-8"))


def _typeset(equations: list[Written]) -> Any:
    """Equations in MathML, aligned at their equals signs. Each term stands alone, so that lines can break."""
    line = '<div><math>{}<mo form="infix">=</mo></math></div><div><math>{}</math></div>'
    lines = (line.format(left, "</math><wbr><math>".join(terms)) for left, terms in equations)
    return Markup(f'<div class="equations">{"".join(lines)}</div>')


def aligned(table: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*table, strict=True)]
    return [printable("  " + "  ".join(map(str.ljust, row, widths, strict=False))).rstrip() for row in table]


def _wrapped(text: str, first: str = "", later: str = "") -> list[str]:
    return textwrap.wrap(printable(text), _WIDTH, initial_indent=first, subsequent_indent=later, break_on_hyphens=False)


def _percent(share: float) -> str:
    return "" if math.isnan(share) else "> 99%" if share > 0.99 else f"{share:.0%}"
