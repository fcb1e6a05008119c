"""Format a table as terminal text, Markdown, CSV, LaTeX or HTML. Every format escapes the text in its cells."""

import csv
import html
import io
import math
import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass

from wanderlust.plots.analysis.statistics import Estimate

TableCell = str | float | Estimate | None

_CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\x7f]")
_LATEX_ESCAPES = str.maketrans(
    {symbol: f"\\{symbol}" for symbol in "&%$#_{}"}
    | {
        "[": "{[}",  # after the row separator \\, LaTeX would parse [ or * as its argument
        "*": "{*}",
        "\\": r"\textbackslash{}",
        "~": r"\textasciitilde{}",
        "^": r"\textasciicircum{}",
        "<": r"\textless{}",
        ">": r"\textgreater{}",
        "|": r"\textbar{}",
    }
)


@dataclass(frozen=True)
class Table:
    title: str
    header: list[str]
    rows: list[list[TableCell]]

    def format_cells(self, escape: Callable[[str], str] = str) -> list[list[str]]:
        """Return the header and the rows, with each cell as one line of text that `escape` has processed."""
        rows: list[Sequence[TableCell]] = [self.header, *self.rows]
        return [[escape(_CONTROL_CHARACTERS.sub(" ", _format_cell(cell))) for cell in row] for row in rows]

    def add_optional_column(self, name: str, cells: Sequence[str]) -> Table:
        """Return the table with `cells` appended as the column `name`, unless all cells are empty."""
        if not any(cells):
            return self
        rows = [[*row, cell] for row, cell in zip(self.rows, cells, strict=True)]
        return Table(self.title, [*self.header, name], rows)

    @property
    def numeric_column_mask(self) -> list[bool]:
        """For each column, whether none of its cells is a string."""
        return [not any(isinstance(row[index], str) for row in self.rows) for index in range(len(self.header))]


def format_number(value: float) -> str:
    """Format `value` without decimals if it is an integer or has magnitude >= 100, else to 3 significant digits."""
    return f"{value:,.0f}" if abs(value) >= 100 or value == int(value) else f"{value:.3g}"


def _format_cell(cell: TableCell) -> str:
    if cell is None:
        return ""
    if isinstance(cell, str):
        return cell
    if isinstance(cell, Estimate):
        interval = "" if math.isnan(cell.low) else f" ({format_number(cell.low)} to {format_number(cell.high)})"
        return format_number(cell.value) + interval
    return format_number(cell)


def format_text(table: Table) -> str:
    """Format `table` with aligned columns for a terminal."""
    rows = table.format_cells()
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    row_format = "  ".join(
        f"{{:{'>' if is_numeric else '<'}{width}}}"
        for is_numeric, width in zip(table.numeric_column_mask, widths, strict=True)
    )
    lines = [row_format.format(*row).rstrip() for row in rows]
    return "\n".join([table.title, *lines]) + "\n"


def _escape_markdown(text: str) -> str:
    return re.sub(r"([\\`*\[\]<>|&~$]|(?<![^\W_])_|_(?![^\W_]))", r"\\\1", text)


def format_markdown(table: Table) -> str:
    """Format `table` as a Markdown pipe table."""
    header, *rows = table.format_cells(_escape_markdown)
    delimiter_row = ["--:" if is_numeric else "---" for is_numeric in table.numeric_column_mask]
    return f"{table.title}\n\n" + "".join(f"| {' | '.join(row)} |\n" for row in (header, delimiter_row, *rows))


def escape_formula(text: str) -> str:
    """Prefix `text` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return "'" + text if text.lstrip()[:1] in tuple("=+-@") else text


def format_csv(table: Table) -> str:
    """Format `table` as CSV with 12 significant digits. An interval adds a "low" and a "high" column."""
    interval_mask = [any(isinstance(row[index], Estimate) for row in table.rows) for index in range(len(table.header))]
    stream = io.StringIO()
    writer = csv.writer(stream, lineterminator="\n")
    writer.writerow(
        name + suffix
        for name, has_interval in zip(table.header, interval_mask, strict=True)
        for suffix in (("", " low", " high") if has_interval else ("",))
    )
    for row in table.rows:
        writer.writerow(
            field
            for cell, has_interval in zip(row, interval_mask, strict=True)
            for field in _format_csv_fields(cell, has_interval)
        )
    return stream.getvalue()


def _format_csv_fields(cell: TableCell, has_interval: bool) -> list[str]:
    if isinstance(cell, str):
        return [escape_formula(cell)]
    numbers = list(cell) if isinstance(cell, Estimate) else [cell, None, None][: 3 if has_interval else 1]
    return ["" if number is None or math.isnan(number) else f"{number:.12g}" for number in numbers]


def format_latex(table: Table) -> str:
    """Format `table` as a LaTeX tabular that requires the booktabs package."""
    escaped_rows = table.format_cells(lambda text: text.translate(_LATEX_ESCAPES))
    header, *rows = (" & ".join(row) + r" \\" for row in escaped_rows)
    alignments = "".join("r" if is_numeric else "l" for is_numeric in table.numeric_column_mask)
    lines = [
        rf"\begin{{tabular}}{{{alignments}}}",
        r"\toprule",
        header,
        r"\midrule",
        *rows,
        r"\bottomrule",
        r"\end{tabular}",
    ]
    return f"% {table.title}\n" + "\n".join(lines) + "\n"


def format_html(table: Table) -> str:
    """Format `table` as an HTML table, with each interval in a <small> element."""
    numeric_mask = table.numeric_column_mask

    def format_row(tag: str, row: list[str]) -> str:
        cells = (
            f'<{tag} class="number">{_wrap_interval(text)}</{tag}>' if is_numeric else f"<{tag}>{text}</{tag}>"
            for is_numeric, text in zip(numeric_mask, row, strict=True)
        )
        return f"<tr>{''.join(cells)}</tr>"

    header, *rows = table.format_cells(html.escape)
    lines = [f"<caption>{html.escape(table.title)}</caption>", format_row("th", header)]
    lines += [format_row("td", row) for row in rows]
    return "<table>\n" + "\n".join(lines) + "\n</table>\n"


def _wrap_interval(text: str) -> str:
    return re.sub(r"\(.*\)", r"<small>\g<0></small>", text)


def append_notes(text: str, notes: Sequence[str], suffix: str) -> str:
    """Append `notes` to `text`, in the format of the file `suffix`. CSV has no comments, so it gets no notes."""
    if suffix == ".csv":
        return text
    format_line: Callable[[str], str] = {".tex": "% {}".format, ".md": _escape_markdown}.get(suffix, str)
    lines = [_CONTROL_CHARACTERS.sub(" ", f"Note: {note}") for note in notes]
    return text + "".join(f"\n{format_line(line)}\n" for line in lines)


FORMATTERS = {".txt": format_text, ".md": format_markdown, ".csv": format_csv, ".tex": format_latex}
