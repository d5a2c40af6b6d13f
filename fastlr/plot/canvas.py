"""What every plot shares: the axes, colours, and users' text kept as text."""

from typing import Any

import numpy as np

from fastlr.wording import printable

try:
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes as Axes
    from matplotlib.ticker import MaxNLocator as MaxNLocator
except ImportError as error:
    raise ImportError('Plots need matplotlib. In the fastlr folder, run: pip install ".[plot]"') from error

_MOST_LEGEND_ENTRIES = 12  # a longer legend would cover the picture


def axes(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def literal(label: Any) -> str:
    """Text that matplotlib will not read as mathematics."""
    return printable(label).replace("$", r"\$")


def colours(count: int) -> list[Any]:
    """Distinct colours: the current style's, if it has enough."""
    style = plt.rcParams["axes.prop_cycle"].by_key().get("color", [])
    return style[:count] if count <= len(style) else list(plt.colormaps["turbo"](np.linspace(0, 1, count)))


def legend(ax: Axes, entries: list[tuple[Any, Any]], **options: Any) -> None:
    """Show the (artist, label) entries, unless there are none or too many."""
    if 0 < len(entries) <= _MOST_LEGEND_ENTRIES:
        box = ax.legend([artist for artist, _ in entries], [" "] * len(entries), fontsize="small", **options)
        for text, (_, label) in zip(box.get_texts(), entries, strict=True):
            text.set_text(literal(label))  # passed to `legend`, a label that starts with _ could be dropped
