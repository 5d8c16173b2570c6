"""A table of results in Markdown, LaTeX or CSV. Labels and names stay text in each."""

import re
import unicodedata
from collections.abc import Callable

from tagjax.io.tables import spreadsheets
from tagjax.reports import tables
from tagjax.reports.tables import Cell, Table

_LATEX = {c: "\\" + c for c in "#$%&_{}"} | {
    "\\": r"\textbackslash{}",
    "^": r"\textasciicircum{}",
    "~": r"\textasciitilde{}",
    "<": r"\textless{}",
    ">": r"\textgreater{}",
    "|": r"\textbar{}",
    "±": r"$\pm$",
    "\N{GREEK SMALL LETTER OMICRON}": "o",
}
_GREEK = re.compile(
    r"GREEK (?:SMALL LETTER (\w+)"
    r"|CAPITAL LETTER (GAMMA|DELTA|THETA|LAMDA|XI|PI|SIGMA|PHI|PSI|OMEGA))"
)


def markdown(table: Table) -> str:
    """A pipe table under its caption, with the best in bold and those tied with it in italics."""

    def text(words: str) -> str:
        return re.sub(r"[\\`*\[\]<>|&$~]|(?<![^\W_])_|_(?![^\W_])", r"\\\g<0>", _one_line(words))

    def cell(x: Cell) -> str:
        (value, half), stars = x.texts, {"best": "**", "tied": "*", "": ""}[x.mark]
        return f"{stars}{value}{stars}" + (f" ± {half}" if half else "")

    lines = [["method", *map(text, _headings(table))]]
    for label, row in table.rows.items():
        lines.append([text(label) + table.marks(label), *(cell(x) if x else "" for x in row)])
    caption = f"{text(table.caption)} {tables.legend(table, 'bold', 'in italics')}".strip()
    return "\n\n".join([caption, tables.markdown(lines), *map(text, table.footnotes)]) + "\n"


def latex(table: Table) -> str:
    """A float for the package booktabs, with the best in bold and those tied with it underlined."""

    def cell(x: Cell) -> str:
        value, half = (text.replace("-", "$-$") for text in x.texts)
        command = {"best": "textbf", "tied": "underline"}.get(x.mark)
        value = rf"\{command}{{{value}}}" if command else value
        return value + (rf"\,{{\scriptsize$\pm${half}}}" if half else "")

    def line(cells: list[str]) -> str:
        return " & ".join(cells) + r" \\"

    measures = [_latex(name) for _, names in table.runs for name in names]
    head = [line(["Method", *measures])]
    if len(table.runs) > 1:
        spans, rules, first = [""], "", 2
        for name, names in table.runs:
            spans.append(rf"\multicolumn{{{len(names)}}}{{c}}{{{_latex(name)}}}")
            rules += rf"\cmidrule(lr){{{first}-{first + len(names) - 1}}}"
            first += len(names)
        head = [line(spans), rules, *head]
    # The braces keep a label that starts with [ or * from the \\ before it.
    body = [
        line([f"{{{_latex(label + table.marks(label))}}}", *(cell(x) if x else "" for x in row)])
        for label, row in table.rows.items()
    ]
    caption = " ".join(
        [table.caption, tables.legend(table, "bold", "underlined"), *table.footnotes]
    )
    return "\n".join(
        [
            r"% Needs \usepackage{booktabs}.",
            r"\begin{table}",
            r"\centering\small",
            rf"\caption{{{_latex(caption)}}}",
            rf"\begin{{tabular}}{{l{'c' * len(measures)}}}",
            *(r"\toprule", *head, r"\midrule", *body, r"\bottomrule"),
            r"\end{tabular}",
            "\\end{table}\n",
        ]
    )


def csv(table: Table) -> str:
    """For each measure its value, the interval's ends, and the corrected p against the best."""

    def numbers(x: Cell | None) -> list[str]:
        values = [x.value, *(x.interval or (None, None)), x.p] if x else [None] * 4
        return ["" if value is None else f"{value:.6g}" for value in values]

    parts = "", " low", " high", " p"
    lines = [["method", *(spreadsheets.as_text(x + y) for x in _headings(table) for y in parts)]]
    for label, row in table.rows.items():
        lines.append([spreadsheets.as_text(label), *(text for x in row for text in numbers(x))])
        lines[-1] += [spreadsheets.as_text(" ".join(table.notes.get(label, ())))] * bool(
            table.notes
        )
    lines[0] += ["warnings"] * bool(table.notes)
    return spreadsheets.encode(lines).decode()


FORMATS: dict[str, Callable[[Table], str]] = {"markdown": markdown, "latex": latex, "csv": csv}


def _headings(table: Table) -> list[str]:
    several = len(table.runs) > 1
    return [f"{run} {name}" if several else name for run, names in table.runs for name in names]


def _one_line(text: str) -> str:
    return " ".join(text.encode(errors="backslashreplace").decode().split())


def _latex(text: str) -> str:
    return "".join(_LATEX.get(letter) or _greek(letter) for letter in _one_line(text))


def _greek(letter: str) -> str:
    """A Greek letter as mathematics, since pdfLaTeX has none in text. Others stay."""
    if not (match := _GREEK.fullmatch(unicodedata.name(letter, ""))):
        return letter
    name = match[1].lower() if match[1] else match[2].title()
    return f"$\\{name.replace('amda', 'ambda')}$"
