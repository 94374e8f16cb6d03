"""A table of cells that are already spelled, as text, Markdown, HTML or CSV.

Each form escapes the cells in its own way, so a user's name may go into any of them as it is.
"""

from __future__ import annotations

import csv
import io
import re
import sys
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from harness import wording

_GAP = "  "


@dataclass(frozen=True)
class Column:
    label: str
    cells: Sequence[str]
    values: Sequence[Any] | None = None
    """What each cell spells, for CSV and for sorting. A column of words has none."""
    key: str = ""
    """Its heading in CSV, where that is not the label."""
    best: Sequence[int] = ()
    """The rows to mark."""

    @property
    def is_empty(self) -> bool:
        """Whether it has figures, and all are dashes or zeros."""
        no_words = all(cell[:1] in ("", "0", wording.UNKNOWN) for cell in self.cells)
        return self.values is not None and not any(self.values) and no_words

    def marked(self, mark: Callable[[str], str], escape: Callable[[str], str]) -> list[str]:
        cells = enumerate(map(escape, self.cells))
        return [mark(cell) if row in self.best else cell for row, cell in cells]


@dataclass
class Table:
    """The first column names the rows. Words are set to the left, and figures to the right."""

    columns: list[Column]
    note: str = ""
    """Why a row with the best figure may have no mark."""

    @classmethod
    def of_rows(cls, header: Sequence[str], rows: Iterable[Sequence[str]], words: int) -> Table:
        """The first `words` columns hold words, and the rest figures."""
        columns = enumerate(zip(header, *rows, strict=True))
        return cls(
            [Column(label, cells, None if at < words else cells) for at, (label, *cells) in columns]
        )

    @property
    def names(self) -> Sequence[str]:
        return self.columns[0].cells

    @property
    def header(self) -> list[str]:
        return [column.label for column in self.columns]

    @property
    def rows(self) -> list[tuple[str, ...]]:
        return [*zip(*(column.cells for column in self.columns), strict=True)]

    @property
    def has_marks(self) -> bool:
        return any(column.best for column in self.columns)

    def filled(self) -> Table:
        return Table([each for each in self.columns if not each.is_empty], self.note)

    def fitted(self, width: int) -> Table:
        """With as many of its first columns as fit in a line of text."""
        return Table(self.columns[: len(self._parts(width)[0])], self.note)

    def text(self, width: int = sys.maxsize) -> list[list[str]]:
        """The lines of each part: past `width`, the columns go on in another, after the names."""
        parts = self._parts(width)
        return [[_GAP.join(line).rstrip() for line in zip(*part, strict=True)] for part in parts]

    def _parts(self, width: int) -> list[list[list[str]]]:
        names, *columns = map(_padded, self.columns)
        parts = [[names]]
        for column in columns:
            last = parts[-1]
            if len(last) > 1 and _width(_GAP.join(each[0] for each in [*last, column])) > width:
                parts.append([names])
            parts[-1].append(column)
        return parts

    def markdown(self) -> str:
        columns = [
            [
                wording.markdown_text(column.label),
                "---" if column.values is None else "---:",
                *column.marked("**{}**".format, wording.markdown_text),
            ]
            for column in self.columns
        ]
        return "".join(f"| {' | '.join(line)} |\n" for line in zip(*columns, strict=True))

    def html(self, row_classes: Sequence[str] = (), breakable: bool = False) -> Markup:
        """A cell of a known number carries it as `data-value`, for a script to sort by. With
        `breakable`, a long name can wrap between its words.
        """
        lines = [Markup("<table><thead><tr>")]
        lines += [Markup('<th scope="col">{}</th>').format(label) for label in self.header]
        lines.append(Markup("</tr></thead><tbody>"))
        for row, name in enumerate(self.names):
            start = Markup('<tr class="{}"><th scope="row">{}</th>')
            words = Markup("<wbr>").join(re.split(r"(?<=[_:,])", name)) if breakable else name
            lines.append(start.format(row_classes[row] if row_classes else "", words))
            lines += [_html_cell(column, row) for column in self.columns[1:]]
            lines.append(Markup("</tr>\n"))
        return Markup().join([*lines, Markup("</tbody></table>")])

    def csv(self) -> str:
        """Plain numbers, and an empty cell for an unknown one."""
        text = io.StringIO()
        # Windows adds a carriage return of its own when this is printed.
        writer = csv.writer(text, lineterminator="\n")
        writer.writerow(_no_formula(column.key or column.label) for column in self.columns)
        columns = (map(_no_formula, column.values or column.cells) for column in self.columns)
        writer.writerows(zip(*columns, strict=True))
        return text.getvalue()


def _width(text: str) -> int:
    from rich.cells import cell_len

    return cell_len(text)


def _padded(column: Column) -> list[str]:
    """The label and the cells, each on one line and all as wide as the widest."""
    texts = [column.label, *column.marked("*{}".format, str)]
    texts = [wording.printable(text).replace("\n", " ") for text in texts]
    widest = max(map(_width, texts))
    pattern = "{text}{gap}" if column.values is None else "{gap}{text}"
    return [pattern.format(text=text, gap=" " * (widest - _width(text))) for text in texts]


def _html_cell(column: Column, row: int) -> Markup:
    cell, value = column.cells[row], column.values[row] if column.values else None
    if row in column.best:
        cell = Markup('<strong title="Best">{}</strong>').format(cell)
    if isinstance(value, int | float):
        return Markup('<td data-value="{}">{}</td>').format(float(value), cell)
    return Markup("<td>{}</td>").format(cell)


def _no_formula(value: object) -> object:
    """A spreadsheet would run a text that starts like a formula."""
    if not isinstance(value, str):
        return value
    text = wording.printable(value)
    return f"'{text}" if text.lstrip().startswith(("=", "+", "-", "@")) else text
