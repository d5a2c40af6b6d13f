"""Pictures of what a model predicts over one or two features."""

from itertools import cycle
from typing import Any

import numpy as np

from fastlr.analysis.inputs import positions, unwrap
from fastlr.data.containers import as_rows
from fastlr.data.labels import check_labels, encode_labels
from fastlr.plot.canvas import Axes, axes, colours, legend, literal

_MARGIN = 0.08  # of the data's range, on each side
_CURVE_POINTS, _GRID_SIDE = 1000, 400
_MOST_DOTS = 3000  # more rows are sampled: they would only hide each other
_MOST_LARGE_DOTS = 500
_MARKERS = "os^Dv<>p"
_BINARY_LEVELS, _SOFTMAX_LEVELS = (0.1, 0.3, 0.7, 0.9), (0.7, 0.9)


class _Scene:
    """A model, with a sample of its rows to draw."""

    def __init__(self, model: Any, X: Any, y: Any, widths: tuple[int, ...]) -> None:
        self.model, self.classes, self._template = model, np.asarray(unwrap(model)[1].classes_), X
        rows = as_rows(X, 1)
        if rows.shape[1] not in widths:
            raise ValueError(
                f"This plot shows a model of {' or '.join(map(str, widths))} feature(s), but X has "
                f"{rows.shape[1]}. Fit a model to the columns that you want to see."
            )
        model.predict(X)  # the model's own checks, before anything is drawn
        points = np.asarray(rows if isinstance(rows, np.ndarray) else rows.toarray(), np.float64)
        self.names = list(getattr(X, "columns", [f"x{column}" for column in range(points.shape[1])]))
        low, high = np.nanmin(points, axis=0), np.nanmax(points, axis=0)
        margin = _MARGIN * np.where(high > low, high - low, np.maximum(abs(high), 1))
        self.limits = np.column_stack([low - margin, high + margin])
        self.colours = colours(len(self.classes))
        shown = np.random.default_rng(0).choice(len(points), min(len(points), _MOST_DOTS), replace=False)
        self.points = points[shown]
        self.codes = (
            np.full(len(shown), -1) if y is None else self._codes(check_labels(y, len(points)))[shown]
        )

    def _codes(self, y: np.ndarray) -> np.ndarray:
        labels, codes = encode_labels(y)
        return positions(labels, self.classes)[codes]

    def predict(self, *columns: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """The predicted class's position, and every probability, at points given column by column."""
        X = np.column_stack([column.ravel() for column in columns])
        if hasattr(self._template, "columns"):
            X = type(self._template)(dict(zip(self.names, X.T, strict=True)))
        predicted, shape = self._codes(self.model.predict(X)), columns[0].shape
        return predicted.reshape(shape), self.model.predict_proba(X).reshape(*shape, -1)


def probability_curve(model: Any, X: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """Each class's probability along X's only feature, and the boundaries where the prediction changes.

    With y, the rows are marked in their class's colour.
    """
    scene, ax = _Scene(model, X, y, (1,)), axes(ax)
    grid = np.linspace(scene.limits[0, 0], scene.limits[0, 1], _CURVE_POINTS)
    predicted, probabilities = scene.predict(grid)
    entries: list[tuple[Any, Any]] = []
    for code, (label, colour) in enumerate(zip(scene.classes, scene.colours, strict=True)):
        entries.append((ax.plot(grid, probabilities[:, code], color=colour)[0], label))
        own = scene.points[scene.codes == code, 0]
        height = (-0.05, 1.05)[code] if len(scene.classes) == 2 else -0.04 * (code + 1)
        ax.scatter(own, np.full(len(own), height), color=colour, marker="|", alpha=0.6)
    for step in np.flatnonzero(np.diff(predicted)):
        finer = np.linspace(grid[step], grid[step + 1], _CURVE_POINTS)
        boundary = finer[np.argmax(scene.predict(finer)[0] != predicted[step])]
        line = ax.axvline(boundary, color="black", linestyle="--", linewidth=1)
        entries.append((line, f"boundary at {boundary:.4g}"))
    ax.set(
        xlabel=literal(scene.names[0]),
        ylabel="probability",
        xlim=scene.limits[0],
        yticks=np.linspace(0, 1, 6),
    )
    legend(ax, entries)
    return ax


def decision_boundary(model: Any, X: Any, y: Any = None, *, ax: Axes | None = None) -> Axes:
    """The region predicted for each class over X's two features, with contours of probability.

    Two classes get contours of `classes_[1]`; more get each class's own. With y, the rows are drawn too.
    One feature gives `probability_curve`.
    """
    scene = _Scene(model, X, y, (1, 2))
    if len(scene.names) == 1:
        return probability_curve(model, X, y, ax=ax)
    ax, n_classes = axes(ax), len(scene.classes)
    grid = np.meshgrid(*(np.linspace(low, high, _GRID_SIDE) for low, high in scene.limits))
    predicted, probabilities = scene.predict(*grid)
    entries: list[tuple[Any, Any]] = []
    for code, (label, colour, marker) in enumerate(zip(scene.classes, scene.colours, cycle(_MARKERS))):
        region = (predicted == code).astype(float)
        ax.contourf(*grid, region, [0.5, 1.5], colors=[colour], alpha=0.15)
        if 0 < region.mean() < 1:
            ax.contour(*grid, region, [0.5], colors="black", linewidths=1)
        own = probabilities[..., code]
        wanted = _SOFTMAX_LEVELS if n_classes > 2 else _BINARY_LEVELS if code else ()
        if levels := [level for level in wanted if own.min() < level < own.max()]:
            contours = ax.contour(*grid, own, levels, colors=[colour], linewidths=0.9, linestyles="dashed")
            ax.clabel(contours, fontsize="small", colors="black")
        x, y = scene.points[scene.codes == code].T
        size = 24 if len(scene.points) <= _MOST_LARGE_DOTS else 8
        entries.append(
            (ax.scatter(x, y, s=size, color=colour, marker=marker, edgecolors="white", lw=size / 48), label)
        )
    if n_classes == 2:
        dashes = ax.plot([], [], color=scene.colours[1], linestyle="--", linewidth=0.9)[0]
        entries.append((dashes, f"probability of {scene.classes[1]}"))
    ax.set(xlabel=literal(scene.names[0]), ylabel=literal(scene.names[1]))
    legend(ax, entries, loc="upper left")
    return ax
