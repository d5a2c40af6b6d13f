"""Minimising one quadratic model of the loss, plus the penalty, by coordinate descent.

Sweeps follow one shuffled order. Three things cut their number: Anderson extrapolation (Bertrand and Massias,
2021), extra visits to the few short columns that are still moving, and a `HeavyBlock` for the long ones.
"""

import numpy as np

from fastlr import threads
from fastlr.kernels.coordinate import Coordinates, isolate_class, restore_class, sweep
from fastlr.kernels.simd import aligned_zeros
from fastlr.objectives.expansion import Expansion
from fastlr.objectives.objective import Objective
from fastlr.objectives.working_columns import WorkingColumns, cut
from fastlr.solvers.heavy_block import HeavyBlock, forming_cost, heavy_members

_DROWSY = 0.9  # a zero whose slope is below this share of l1 is left alone for the rest of a step
_MEMORY = 4  # sweeps between extrapolations
_FOCUS_SHARE, _FOCUS_VISITS = 0.04, 4  # the entries that get extra visits, and how many they get in a sweep
_FIRST_BLOCK_SWEEP = 9  # a model that needs fewer sweeps gains nothing from blocks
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
        self._mean, self._lead = aligned_zeros((2, rows.h.shape[1]))  # softmax's: see `isolate_class`
        rows.change[:] = 0
        model.awake[:] = (start != 0) | (np.abs(model.slope) > _DROWSY * objective.l1)
        for score, block in list(blocks.items()):
            block.locate(subset, model, score)
            if block.is_stale:
                del blocks[score]
            else:
                model.awake[block.members] = False

    def _sweep(self, orders: list[list[np.ndarray]]) -> None:
        objective, rows, subset = self._objective, self._rows, self._subset
        penalties, is_softmax = (objective.l1, _DROWSY * objective.l1), rows.n_scores > 1
        for score, parts in enumerate(orders):
            p, h, change, total = rows.p[score], rows.h[score], rows.change[score], self._totals[score]
            u = self._lead if is_softmax else change
            state = np.array([isolate_class(p, change, self._mean, h, u) if is_softmax else h @ u, total])
            for part in parts:
                threads.checkpoint()
                sweep(subset.store.columns, self._model, part, *penalties, h, u, self.w, state)
            if score in self._blocks:
                self._blocks[score].update(objective, subset, self._model, h, u, self.w, state)
            shift = -(self._intercept_slope[score] + state[0]) / total * objective.fit_intercept
            self.shift[score] += shift
            if is_softmax:
                restore_class(p, change, self._mean, u, shift)
            else:
                change += shift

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
            if score in self._blocks or not len(members := heavy_members(subset, score)):
                continue
            if forming_cost(subset, members) <= sweeps * (subset.lengths[own] @ model.awake[own]):
                self._blocks[score] = HeavyBlock(subset, model, members, self._rows.h[score])
                model.awake[members] = False

    def _orders(self, shuffled: list[np.ndarray], energy: np.ndarray) -> list[list[np.ndarray]]:
        """Each score's sweep, preceded by extra visits to the coefficients that gained most for their length."""
        lengths, awake, orders = self._subset.lengths, self._model.awake, []
        for own in shuffled:
            own = own[awake[own]]
            ranked = own[np.argsort(-energy[own] / np.maximum(lengths[own], 1))]
            ends = lengths[ranked].cumsum()
            focus = np.sort(ranked[(ends <= _FOCUS_SHARE * ends[-1:]) & (energy[ranked] > 0)])
            orders.append(cut(np.concatenate([*[focus] * _FOCUS_VISITS, own]), lengths))
        return orders

    def run(self, random: np.random.Generator, forcing: float, limit: int) -> int:
        """Sweep until the steps are `forcing` times the size of the first. Return the number of sweeps."""
        subset, scale = self._subset, self._model.curvature + self._model.ridge
        shuffled = [random.permutation(own) for own in subset.of_score]
        orders, iterates = [cut(own, subset.lengths) for own in shuffled], []
        for sweeps in range(1, limit + 1):
            before = self.w.copy()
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
                orders = self._orders(shuffled, energy)
        return sweeps
