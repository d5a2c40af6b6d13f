"""Dask inputs as a `training.Problem`. The client sees only each block's classes and their total weights."""

import uuid
from functools import partial
from typing import Any

import numpy as np

from fastlr.crew import Crew, blocks_of
from fastlr.data.blocks import Holding, as_matrix, line_up
from fastlr.data.labels import Targets, class_factors, encode_labels, weigh
from fastlr.fitting.settings import Settings
from fastlr.objectives.blocks import Coding, DaskLoss
from fastlr.solvers import few_rounds


class DaskProblem:
    """Implements `training.Problem`, which documents the members."""

    coef_rows: np.ndarray | None = None
    side_by_side = 1  # each worker has one model's labels at a time
    solve = staticmethod(few_rounds.solve)

    def __init__(self, X: Any, y: Any, sample_weight: Any, settings: Settings) -> None:
        X, *columns = line_up(as_matrix(X), y, sample_weight)
        blocks = {index: block for index, block in blocks_of(X, *columns).items() if X.chunks[0][index]}
        self._crew = Crew(blocks, partial(Holding, sample_weight is not None), settings.n_jobs)
        numbers, summaries = zip(*sorted(self._crew.total(Holding.summarise).items()), strict=True)
        widths, classes, totals, heaviest, norms = zip(*summaries, strict=True)
        self.n_columns = widths[0]
        for number, width in zip(numbers, widths, strict=True):
            if width != self.n_columns:
                raise ValueError(
                    f"Block {number} of X has {width} columns, but block {numbers[0]} has {widths[0]}."
                )
        self.float32_norm = None if None in norms else max(norms)

        # Each class stands for its rows, as one row with their total weight.
        self._all_classes, codes = encode_labels(np.concatenate(classes))
        each = np.arange(len(self._all_classes), dtype=np.int32)
        class_totals = np.bincount(codes, np.concatenate(totals))
        self.classes, self._labels, _ = weigh(
            Targets(self._all_classes, each, class_totals), settings.class_weight
        )
        class_weight = {} if settings.class_weight is None else settings.class_weight
        self._factors = class_factors(class_weight, self._all_classes, class_totals)
        self.weight_unit = float(np.max(np.concatenate(heaviest) * self._factors[codes]))

    def loss(self, labels: np.ndarray | None, seed: int) -> DaskLoss:
        own = self._labels if labels is None else labels[self._labels]
        coding = Coding(uuid.uuid4().hex, self._all_classes, own, self._factors, self.weight_unit, seed)
        return DaskLoss(self._crew, coding)
