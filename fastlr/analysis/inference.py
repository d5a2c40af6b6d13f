"""What a model says, with standard errors and p-values only where they mean something."""

import math
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from fastlr import threads
from fastlr.analysis.coefficients import Summary
from fastlr.analysis.inputs import class_position, column_names, given_names, transform, unwrap
from fastlr.analysis.likelihood import as_terms, maximise
from fastlr.analysis.report import amount, listed
from fastlr.data.labels import Targets, check_sample_weight, make_targets
from fastlr.data.matrix import CheckedMatrix
from fastlr.data.traits import in_units
from fastlr.estimators.base import LinearClassifier
from fastlr.estimators.logistic import resolve_alpha, resolve_penalty
from fastlr.fitting.settings import Settings
from fastlr.model import check_width
from fastlr.objectives.memory import MemoryLoss
from fastlr.objectives.objective import Objective
from fastlr.parameters import require, require_number

MOST_COEFFICIENTS = 4096  # the Hessian then takes 128 MiB, and its eigenvectors some seconds
_SAME_LOSS = 1e-6  # rows in another order or precision change the loss by less than this share
_EXACT_GAP = 1e-9  # where rounding stops Newton's method above this, the table's digits cannot be trusted
_VISIBLE_SHIFT = 0.01  # in standard errors: a model further than this from the table gets a note
_REFIT = "fit fastlr.LogisticRegression(C=np.inf)"
_OTHER_DATA = (
    "Standard errors need the X, y and sample_weight that the model was fitted on, and its settings "
    "unchanged. To score a model on other rows, use fastlr.evaluate."
)


def summary(
    model: Any,
    X: Any,
    y: Any,
    sample_weight: Any = None,
    *,
    reference: Any = None,
    confidence: float = 0.95,
    feature_names: Sequence[str] | None = None,
) -> Summary:
    """Describe a fitted estimator, or a Pipeline that ends in one, given the data that it was fitted on.

    A fit with no penalty (`C=np.inf`) gets standard errors, p-values and intervals, at the exact maximum of
    the likelihood. The model is not changed. A weight counts as that many identical rows. `reference` is the
    class that the others are compared with: by default the first, or the average class for a softmax fit
    that gets no standard errors.
    """
    transformers, estimator = unwrap(model)
    if not issubclass(type(estimator), LinearClassifier):
        raise TypeError(f"summary needs one of fastlr's estimators, not {type(estimator)}.")
    require_number("confidence", confidence, 0, 1)
    require("confidence", confidence, 0 < confidence < 1, "between 0 and 1, such as 0.95")
    linear = estimator._model()
    require("reference", reference, reference is None or not linear.one_vs_rest, "None for one-vs-rest")
    base = 0 if reference is None else class_position("reference", reference, linear.classes)
    estimator._check_names(features := transform(transformers, X))
    matrix = CheckedMatrix(features, n_threads := threads.thread_count(estimator.n_jobs))
    check_width(matrix.n_columns, linear.coef.shape[1], linear.owner)
    targets = make_targets(y, matrix.n_rows, sample_weight, estimator.class_weight)
    if targets.classes.tolist() != linear.classes.tolist():
        raise ValueError(
            f"y has the classes {listed(targets.classes.tolist())}, but the model has "
            f"{listed(linear.classes.tolist())}. Pass the X, y and sample_weight that it was fitted on."
        )
    known_names = column_names(transformers, estimator, X) if feature_names is None else feature_names
    names = given_names(known_names, matrix.n_columns)

    has_intercept = bool(estimator.fit_intercept)
    coef = np.vstack([linear.coef.T, linear.intercept], dtype=np.float64)
    totals = np.bincount(targets.labels, targets.weight)
    obstacles = _obstacles(estimator, targets, sample_weight)
    # Against a reference, the largest coefficients of many classes would mostly be that one class's, negated.
    has_reference = reference is not None or len(totals) == 2 or not obstacles
    if not has_reference and not linear.one_vs_rest:
        coef -= coef.mean(axis=1, keepdims=True)
    plain = Summary(
        names=["intercept"] * has_intercept + names,
        classes=np.delete(linear.classes, [base] * has_reference),
        reference=linear.classes.tolist()[base] if has_reference else None,
        coef=as_terms(coef, has_intercept, base if has_reference else None),
        log_likelihood=math.nan,
        null_log_likelihood=float(totals @ np.log(totals / totals.sum())),
        n_observations=float(totals.sum()),
        confidence=confidence,
        _has_intercept=has_intercept,
        _one_vs_rest=linear.one_vs_rest,
    )
    if obstacles:
        log_proba = linear.predict_log_proba(matrix, n_threads)[np.arange(matrix.n_rows), targets.labels]
        return replace(plain, log_likelihood=float(targets.weight @ log_proba), notes=obstacles)
    if coef.size > MOST_COEFFICIENTS:
        raise ValueError(
            f"Too many columns for standard errors: {matrix.n_columns:,} columns and {len(totals)} classes make "
            f"{coef.size:,} coefficients, and the limit is {MOST_COEFFICIENTS:,}. Select fewer columns, or fit "
            "with a finite C, for which summary lists the largest coefficients."
        )
    unit = float(targets.weight.max())
    loss = MemoryLoss(matrix, targets.labels, in_units(targets.weight, unit), len(totals), n_threads)
    with threads.single_threaded_blas():
        result = _infer(plain, estimator, Objective(loss, 0.0, has_intercept), coef, base, unit)
    if result.std_err is not None and not np.isin(targets.weight, (0, 1)).all():
        result.notes.append(
            f"Each weight counts as that many identical rows, {amount(totals.sum())} in all. The standard errors "
            "do not hold for survey or importance weights."
        )
    return result


def _obstacles(estimator: Any, targets: Targets, sample_weight: Any) -> list[str]:
    """Why this fit is not a maximum-likelihood one."""
    if hasattr(estimator, "C_"):
        C = estimator.C_
    else:
        given = resolve_alpha(getattr(estimator, "alpha", None), estimator.C)
        C, _ = resolve_penalty(getattr(estimator, "penalty", "auto"), given, estimator.l1_ratio)
    notes = []
    if math.isfinite(C):
        notes.append(
            f"No standard errors or p-values: the penalty (C={C:g}) pulls the coefficients toward zero, so the "
            f"usual ones would be wrong. To get them, {_REFIT}. A coefficient's size depends on its column's unit."
        )
    if estimator._one_vs_rest_:
        notes.append(
            "No standard errors or p-values: one-vs-rest models share no likelihood. To get them, fit softmax "
            "(multi_class='auto'), or fit y == label for one class."
        )
    if estimator.class_weight is not None and not np.allclose(
        targets.weight, check_sample_weight(sample_weight, len(targets.weight)), rtol=1e-12, atol=0
    ):
        notes.append(
            "No standard errors or p-values: class weights would count as rows that were never observed, as they "
            "do in the figures above. To get them, fit with class_weight=None, and move `threshold` instead."
        )
    return notes


def _infer(
    plain: Summary, estimator: Any, objective: Objective, coef: np.ndarray, base: int, unit: float
) -> Summary:
    """Complete `plain` at the likelihood's maximum. The objective's weights are in multiples of `unit`."""
    start = objective.evaluate(coef)
    has_record = hasattr(estimator, "gap_")
    if has_record:
        _check_same_data(estimator, start.value, unit)
    top = maximise(objective, start, base)
    plain = replace(plain, log_likelihood=-start.value * unit)

    def named(flags: np.ndarray) -> list[str]:
        return [plain.names[term] for term in np.flatnonzero(flags.any(axis=0))]

    if top.separated:
        culprits = f" of {listed(named(top.runaway))}" if top.runaway.any() else ""
        note = (
            "No coefficients, standard errors or p-values, because of complete or quasi-complete separation: some "
            f"rows' classes can be predicted perfectly, so the coefficients{culprits} grow without bound. Drop "
            "the columns or merge the rare categories that cause it, or use a finite C."
        )
        return replace(plain, separated=True, notes=[note])
    if not has_record and start.value > (1 + Settings.tol) * top.value:
        raise ValueError(
            f"The model's loss is {start.value / top.value - 1:.2%} above the optimum for these rows. If its fit "
            f"stopped early, as gradient descent does, {_REFIT}. {_OTHER_DATA}"
        )
    undetermined, notes = top.spread.undetermined.reshape(plain.coef.shape), []
    if collinear := named(top.spread.undetermined):
        notes.append(
            f"Collinear: {listed(collinear)}. Each is zero, or a combination of the others, or nearly so, and its "
            "coefficient cannot be determined. Drop the redundant columns, such as one level of each category. "
            "The rest of the table holds."
        )
    elif not top.gap <= _EXACT_GAP:
        note = "No standard errors or p-values: rounding hides the optimum. Centre any columns with huge offsets."
        return replace(plain, notes=[note])
    exact = np.where(undetermined, np.nan, top.terms)
    std_err = np.where(undetermined, np.nan, np.sqrt(top.spread.variance).reshape(exact.shape) / unit**0.5)
    if (shift := np.max(abs(exact - plain.coef) / std_err, initial=0, where=~undetermined)) > _VISIBLE_SHIFT:
        notes.append(
            f"The table is for the exact optimum. The model's own coefficients are up to {shift:.2g} standard "
            "errors from it; a smaller tol, or a larger max_iter, brings them closer."
        )
    deviance, rank = 2 * top.value * unit, top.spread.rank
    return replace(
        plain,
        coef=exact,
        std_err=std_err,
        log_likelihood=-deviance / 2,
        collinear=collinear,
        notes=notes,
        aic=deviance + 2 * rank,
        bic=deviance + math.log(plain.n_observations) * rank,
    )


def _check_same_data(estimator: Any, loss: float, unit: float) -> None:
    """A fit records its last loss, which other rows, labels or weights are all but sure to change."""
    recorded = estimator.history_[-1].objective / unit
    slack = _SAME_LOSS + (max(estimator.tol, _SAME_LOSS) if estimator.coef_.dtype == np.float32 else 0)
    if not math.isclose(loss, recorded, rel_tol=slack, abs_tol=_SAME_LOSS):
        raise ValueError(
            f"These are not the data that the model was fitted on: its log-likelihood is {-loss * unit:.7g} here, "
            f"but was {-recorded * unit:.7g} in the fit. {_OTHER_DATA}"
        )
