"""Minimising one quadratic model of the loss, plus the penalty, by coordinate descent.

Sweeps follow one shuffled order. Three things cut their number: Anderson extrapolation (Bertrand and Massias,
2021), extra visits to the few short columns that are still moving, and a `HeavyBlock` for the long ones.
"""

import numpy as np

from fastlr import threads
from fastlr.kernels.coordinate import Coordinates, isolate_class, restore_class, sweep, sweep_across_classes
from fastlr.kernels.simd import aligned_zeros
from fastlr.objectives.expansion import Expansion
from fastlr.objectives.objective import Objective
from fastlr.objectives.working_columns import WorkingColumns, cut
from fastlr.solvers.l1.heavy_block import HeavyBlock, forming_cost, heavy_members

_DROWSY = 0.9  # a zero whose slope is below this share of l1 is left alone for the rest of a step
_MEMORY = 4  # sweeps between extrapolations
_FOCUS_SHARE, _FOCUS_VISITS = 0.01, 20  # the entries that get extra visits, and how many they get in a sweep
_VISIT_ENTRIES = 30  # reaching a column takes as long as reading this many of its entries
_CLASSES_PER_THREAD = 4  # fewer are too strongly coupled to be swept at the same time
_FIRST_BLOCK_SWEEP = 9  # a model that needs fewer sweeps gains nothing from blocks
_RENEWAL_SWEEP = 17  # a model that needs this many deserves blocks of its own
_RIDGE = 1e-10  # keeps extrapolation from dividing by the rounding in parallel steps


class Descent:
    """Moves `w` from `start` and the intercepts by `shift`, and keeps `rows.change` in step.

    `blocks` maps a score to its block, and is kept from one model to the next.
    """

    def __init__(
        self,
        objective: Objective,
        rows: Expansion,
        subset: WorkingColumns,
        model: Coordinates,
        start: np.ndarray,
        intercept_slope: np.ndarray,
        intercept_curvature: np.ndarray,
        blocks: dict[int, HeavyBlock],
    ) -> None:
        self._objective, self._rows, self._subset, self._model = objective, rows, subset, model
        self._start, self._intercept_slope, self._totals = start, intercept_slope, intercept_curvature
        self._blocks = blocks
        self.w, self.shift = start.copy(), np.zeros(rows.n_scores)
        # Among many classes, a few at a time barely affect each other. Those of like size share a wave.
        width = max(1, min(subset.n_threads, rows.n_scores // _CLASSES_PER_THREAD))
        by_size = subset.sum_by_score(subset.lengths * (start != 0)).argsort(kind="stable").tolist()
        self._waves = [by_size[first : first + width] for first in range(0, rows.n_scores, width)]
        self._mean, *self._leads = aligned_zeros((1 + width, rows.h.shape[1]))  # see `isolate_class`
        rows.change[:] = 0
        model.awake[:] = (start != 0) | (np.abs(model.slope) > _DROWSY * objective.l1)
        for score, block in list(blocks.items()):
            block.locate(subset, model, score)
            if block.is_stale:
                del blocks[score]
            else:
                model.awake[block.members] = False
        self._inherited = set(blocks)

    def _sweep_score(self, score: int, parts: list[np.ndarray], u: np.ndarray, moved: float) -> float:
        """Move one score's coefficients and `u`, for which h . u is `moved`. Return the intercept's step."""
        objective, subset, h, total = self._objective, self._subset, self._rows.h[score], self._totals[score]
        state, l1 = np.array([moved, total]), objective.l1
        for part in parts:
            threads.checkpoint()
            sweep(subset.store.columns, self._model, part, l1, _DROWSY * l1, h, u, self.w, state)
        if score in self._blocks:
            self._blocks[score].update(l1, subset, self._model, h, u, self.w, state)
        shift = -(self._intercept_slope[score] + state[0]) / total * objective.fit_intercept
        self.shift[score] += shift
        return shift

    def _sweep(self, orders: list[list[np.ndarray]]) -> None:
        rows = self._rows
        if rows.n_scores == 1:
            rows.change += self._sweep_score(0, orders[0], rows.change[0], rows.h[0] @ rows.change[0])
            return

        def sweep_class(task: tuple[int, np.ndarray]) -> None:
            k, u = task
            own = (rows.p[k], rows.change[k], self._mean, rows.h[k], u)
            restore_class(*own, self._sweep_score(k, orders[k], u, isolate_class(*own)))

        for wave in self._waves:
            threads.run(sweep_class, list(zip(wave, self._leads, strict=False)))
            for gained in self._leads[: len(wave)]:
                self._mean += gained

    def _extrapolate(self, iterates: np.ndarray) -> None:
        """Jump to the mixture of `iterates` whose steps cancel best, keeping the signs, if the model is lower there."""
        rows, subset, model = self._rows, self._subset, self._model
        steps = np.diff(iterates[:, : len(self.w)], axis=0) * np.sqrt(model.curvature + model.ridge)
        steps /= np.abs(steps).max()
        gram = steps @ steps.T
        shares = np.linalg.solve(gram + _RIDGE * gram.trace() * np.eye(len(gram)), np.ones(len(gram)))
        guess = iterates[-1] + shares / shares.sum() @ (iterates[1:] - iterates[-1])
        w, shift = np.split(guess, [len(self.w)])
        kept = np.where(np.sign(w) == np.sign(self.w), w, 0)
        shift += subset.sum_by_score((w - kept) * model.centre)
        subset.multiply(kept - self._start, shift, rows.spare)
        mean = np.einsum("ki,ki->i", rows.p, rows.spare) if rows.n_scores > 1 else self._mean
        curved = rows.curvature_along(rows.spare, mean) - rows.curvature_along(rows.change, self._mean)
        if self.first_order(self.w, self.shift, kept, shift) + curved / 2 < 0:
            self.w, self.shift, self._mean = kept, shift, mean
            rows.change, rows.spare = rows.spare, rows.change

    def first_order(
        self, w: np.ndarray, shift: np.ndarray, new_w: np.ndarray, new_shift: np.ndarray
    ) -> float:
        """The model's change from one point to another, without the loss's curvature."""
        objective, step = self._objective, new_w - w
        centred_shift = new_shift - shift + self._subset.sum_by_score(self._model.centre * step)
        smooth = (
            self._model.slope + self._model.ridge * (w + step / 2)
        ) @ step + self._intercept_slope @ centred_shift
        return float(smooth + objective.l1 * (np.abs(new_w) - np.abs(w)).sum())

    def _form_blocks(self, sweeps: int) -> None:
        """Give a block to each score that has spent as long on sweeps as forming one takes."""
        subset, model = self._subset, self._model
        for score, own in enumerate(subset.of_score):
            if score in self._inherited and sweeps >= _RENEWAL_SWEEP:  # it may lack columns that have joined
                self._inherited.remove(score)
                model.awake[self._blocks.pop(score).members] = True
            if score in self._blocks or not len(members := heavy_members(subset, score, model.awake)):
                continue
            swept = subset.lengths[own] @ model.awake[own]
            if forming_cost(subset, members) <= sweeps * swept:
                self._blocks[score] = HeavyBlock(
                    subset, model, members, self._rows.h[score], subset.n_threads // len(self._leads)
                )
                model.awake[members] = False

    def _focus(self, energy: np.ndarray) -> np.ndarray:
        """The sparse columns' coefficients that gained most for their length, in their usual order."""
        lengths, costs = self._subset.lengths, self._subset.lengths + _VISIT_ENTRIES
        moving = np.flatnonzero((energy > 0) & self._model.awake & (lengths < self._rows.count))
        ranked = moving[np.argsort(-energy[moving] / costs[moving])]
        return np.sort(ranked[costs[ranked].cumsum() <= _FOCUS_SHARE * (costs @ self._model.awake)])

    def _revisit_classes(self, focus: np.ndarray) -> None:
        """Classes that are confused with each other converge slowly, so their extra visits take turns."""
        rows, subset, model = self._rows, self._subset, self._model
        uncentred = model._replace(
            slope=model.slope + model.centre * self._intercept_slope[subset.scores],
            curvature=model.curvature + model.centre**2 * self._totals[subset.scores],
        )
        state = (rows.weight, rows.p, rows.change, self._mean, self.w)
        for part in cut(np.tile(focus, _FOCUS_VISITS), subset.lengths):
            threads.checkpoint()
            sweep_across_classes(
                subset.store.columns, uncentred, part, subset.scores, self._objective.l1, *state
            )

    def run(self, random: np.random.Generator, forcing: float, limit: int) -> int:
        """Sweep until the steps are `forcing` times the size of the first. Return the number of sweeps."""
        subset, scale = self._subset, self._model.curvature + self._model.ridge
        shuffled = [random.permutation(own) for own in subset.of_score]
        orders, iterates = [cut(own, subset.lengths) for own in shuffled], []
        focus = np.empty(0, np.intp)
        for sweeps in range(1, limit + 1):
            before = self.w.copy()
            if len(focus) and len(shuffled) > 1:
                self._revisit_classes(focus)
            self._sweep(orders)
            energy = scale * np.square(self.w - before)
            if sweeps == 1:
                enough = forcing**2 * energy.sum()
            if not energy.sum() > enough:
                break
            iterates.append(np.append(self.w, self.shift))
            if len(iterates) > _MEMORY:
                self._extrapolate(np.array(iterates))
                iterates = [np.append(self.w, self.shift)]
            if len(iterates) == 1:
                if sweeps >= _FIRST_BLOCK_SWEEP:
                    self._form_blocks(sweeps)
                focus = self._focus(energy)
                extra = np.tile(focus, _FOCUS_VISITS * (len(shuffled) == 1))
                orders = [
                    cut(np.append(extra, own[self._model.awake[own]]), subset.lengths) for own in shuffled
                ]
        return sweeps
