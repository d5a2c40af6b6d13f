"""Results that print as plain text in a terminal and as HTML in a notebook."""

import html
from abc import ABC, abstractmethod
from collections.abc import Sequence
from textwrap import fill
from typing import Any, NamedTuple

import numpy as np
from tabulate import tabulate

from fastlr.wording import printable

_TEXT_WIDTH = 100
_MOST_LISTED = 10


def listed(items: Sequence[Any]) -> str:
    """The first few items, quoted, for a sentence."""
    shown = (item.item() if isinstance(item, np.generic) else item for item in items[:_MOST_LISTED])
    more = f" and {len(items) - _MOST_LISTED:,} more" if len(items) > _MOST_LISTED else ""
    return ", ".join(map(repr, shown)) + more


def number(value: float, style: str = ".4f") -> str:
    """A number for a table, with a dash where it is undefined."""
    return "-" if np.isnan(value) else format(value, style).removesuffix(".")


def amount(value: float) -> str:
    """A count of rows, or a sum of weights."""
    return f"{value:,.0f}" if value < 1e15 and (value % 1 == 0 or value >= 1e6) else f"{value:,.6g}"


class Table(NamedTuple):
    """Rows of text, each starting with its name."""

    headers: Sequence[Any]
    rows: Sequence[Sequence[Any]]

    def render(self, style: str) -> str:
        return tabulate(
            [list(map(printable, row)) for row in self.rows],
            list(map(printable, self.headers)),
            style,
            disable_numparse=True,
            colalign=["left"] + ["right"] * (len(self.rows[0]) - 1),
        )


class Report(ABC):
    """A result that reads as a few paragraphs and tables."""

    @abstractmethod
    def _blocks(self) -> list[str | Table]: ...

    def __repr__(self) -> str:
        return "\n\n".join(
            fill(printable(block), _TEXT_WIDTH, break_on_hyphens=False)
            if isinstance(block, str)
            else block.render("simple" if block.headers else "plain")
            for block in self._blocks()
        )

    def _repr_html_(self) -> str:
        body = "\n".join(
            f"<p>{html.escape(printable(block))}</p>" if isinstance(block, str) else block.render("html")
            for block in self._blocks()
        )
        # Without these classes, notebooks typeset whatever lies between two dollar signs.
        return f'<div class="tex2jax_ignore mathjax_ignore">\n{body}\n</div>'
