"""How far above the optimum a descent has stalled. Its own epochs cannot tell: slow progress looks like none."""

import math

import numpy as np

from fastlr import threads
from fastlr.data.labels import Targets
from fastlr.data.matrix import CheckedMatrix
from fastlr.fitting.settings import Settings
from fastlr.fitting.training import train_checked
from fastlr.objectives.memory import MemoryLoss
from fastlr.objectives.objective import Objective
from fastlr.objectives.scores import weights_and_intercept
from fastlr.sgd.descent import STRONGEST_PENALTY
from fastlr.sgd.settings import SGDSettings

ACCEPTED = 0.01  # of the optimum; less would cost most fits all their epochs
_YARDSTICK_TOL = ACCEPTED / 10


class Yardstick:
    """A rough fit by `LogisticRegression`'s solvers, of at most `max_iter` iterations. Only its value is used."""

    def __init__(self, matrix: CheckedMatrix, targets: Targets, settings: SGDSettings, max_iter: int) -> None:
        C, l1_ratio, n_threads = settings.C, float(settings.l1_ratio), threads.thread_count(settings.n_jobs)
        strength = min(1 / float(C), STRONGEST_PENALTY)
        self._loss = MemoryLoss(matrix, targets.labels, targets.weight, len(targets.classes), n_threads)
        self._penalty = Objective(self._loss, strength * (1 - l1_ratio), True, strength * l1_ratio).penalty
        rough = Settings(
            C, l1_ratio, settings.fit_intercept, tol=_YARDSTICK_TOL, max_iter=max_iter, n_jobs=n_threads
        )
        model = train_checked(matrix, targets, rough).model
        self._lowest = self._value(np.vstack([model.coef.T, model.intercept], dtype=np.float64).copy())

    def _value(self, coef: np.ndarray) -> float:
        return self._loss.value(*weights_and_intercept(coef)) + self._penalty(coef[:-1])

    def shortfall(self, coef: np.ndarray) -> float:
        """A lower bound on objective / optimum - 1."""
        return self._value(coef) / self._lowest - 1 if self._lowest else math.inf
