"""The table of a model's coefficients, and how it prints."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri

from fastlr.analysis.report import Report, Table, amount, listed, number
from fastlr.parameters import require_integer

_PRINTED_LARGEST = 20


class Term(NamedTuple):
    """One column's effect on the odds of one class."""

    label: Any
    name: str
    coef: float
    odds_ratio: float


def _exp(values: Any) -> Any:
    with np.errstate(over="ignore"):
        return np.exp(values)


@dataclass(frozen=True, repr=False, eq=False)
class Summary(Report):
    """The result of `summary`. Print it, or read its attributes.

    Arrays have a value for each of `names`; with more than two classes, a row of them for each of `classes`.
    What would mislead is None, or NaN for single terms, and `notes` says why.

    Attributes
    ----------
    names : "intercept", if the model has one, and then the columns.
    classes, reference : Each of `classes` is compared with `reference`. If that is None, it is compared
        with the average class (the geometric mean of the probabilities), or with the rest for one-vs-rest.
    coef, odds_ratio : The change in the log-odds for one unit of a column, and its exponential.
    std_err, z, p_value : Wald's two-sided test that a coefficient is zero.
    conf_int, odds_ratio_conf_int : Wald intervals at `confidence`. The last axis is (low, high).
    log_likelihood, null_log_likelihood : Of this model, and of one with only an intercept.
    pseudo_r2, aic, bic : McFadden's pseudo R-squared, and the information criteria.
    n_observations : The number of rows, or the sum of their weights.
    collinear : The names whose coefficients the data cannot tell apart.
    separated : Whether some columns predict some rows perfectly, so that the likelihood has no maximum.
    """

    names: list[str]
    classes: np.ndarray
    reference: Any
    coef: np.ndarray
    log_likelihood: float
    null_log_likelihood: float
    n_observations: float
    confidence: float
    _has_intercept: bool
    _one_vs_rest: bool
    notes: list[str] = field(default_factory=list)
    std_err: np.ndarray | None = None
    aic: float | None = None
    bic: float | None = None
    collinear: list[str] = field(default_factory=list)
    separated: bool = False

    @property
    def odds_ratio(self) -> np.ndarray:
        return _exp(self.coef)

    @property
    def z(self) -> np.ndarray | None:
        return None if self.std_err is None else self.coef / self.std_err

    @property
    def p_value(self) -> np.ndarray | None:
        return None if self.z is None else 2 * ndtr(-abs(self.z))

    @property
    def conf_int(self) -> np.ndarray | None:
        if self.std_err is None:
            return None
        reach = ndtri((1 + self.confidence) / 2) * self.std_err
        return np.stack([self.coef - reach, self.coef + reach], axis=-1)

    @property
    def odds_ratio_conf_int(self) -> np.ndarray | None:
        return None if self.conf_int is None else _exp(self.conf_int)

    @property
    def pseudo_r2(self) -> float:
        return 1 - self.log_likelihood / self.null_log_likelihood

    def largest(self, count: int = _PRINTED_LARGEST) -> list[Term]:
        """The coefficients furthest from zero, over all classes, without the intercepts."""
        require_integer("count", count, 1)
        coef, labels = np.atleast_2d(self.coef)[:, int(self._has_intercept) :], self.classes.tolist()
        rows, columns = np.nonzero(abs(coef) > 0)
        values = coef[rows, columns]
        best = np.argsort(-abs(values), kind="stable")[:count]
        return [
            Term(labels[row], self.names[column + self._has_intercept], value, float(_exp(value)))
            for row, column, value in zip(rows[best], columns[best], values[best].tolist(), strict=True)
        ]

    def _blocks(self) -> list[str | Table]:
        overall = [
            ("Observations", amount(self.n_observations)),
            ("Log-likelihood", number(self.log_likelihood, ",.4f")),
            ("Log-likelihood, intercept only", number(self.null_log_likelihood, ",.4f")),
            ("Pseudo R-squared (McFadden)", number(self.pseudo_r2)),
        ]
        if self.aic is not None and self.bic is not None:
            overall += [("AIC", number(self.aic, ",.4f")), ("BIC", number(self.bic, ",.4f"))]
        terms = (
            [] if self.separated else self._largest_blocks() if self.std_err is None else self._test_blocks()
        )
        return [Table((), overall), *terms, *self.notes]

    def _comparison(self, subject: str) -> str:
        others = "the rest" if self._one_vs_rest else "the average class"
        return f"{subject} against {others if self.reference is None else listed([self.reference])}"

    def _largest_blocks(self) -> list[str | Table]:
        is_binary = self.coef.ndim == 1
        terms, slopes = self.largest(), self.coef[..., int(self._has_intercept) :]
        title = self._comparison(listed(self.classes.tolist()) if is_binary else "each class")
        title = f"Log-odds of {title}: the {len(terms)} largest of {np.count_nonzero(slopes):,} non-zero coefficients"
        if is_binary and self._has_intercept:
            terms.insert(0, Term(None, self.names[0], self.coef[0], _exp(self.coef[0])))
        rows = [
            (name, label, number(coef, "#.6g"), number(ratio, "#.5g")) for label, name, coef, ratio in terms
        ]
        headers, *cells = (
            row[:1] + row[1 + is_binary :] for row in [("", "class", "coef", "odds ratio"), *rows]
        )
        return [title, Table(headers, cells)] if cells else [title]

    def _test_blocks(self) -> list[str | Table]:
        interval = (f"{100 * self.confidence:g}% low", "high")
        headers = ("", "coef", "std err", "z", "p", *interval, "odds ratio", *interval)
        styles = ("#.6g", "#.6g", ".2f", "#.3g", *["#.4g"] * 5)
        tests = self.coef, self.std_err, self.z, self.p_value, self.conf_int
        columns = *tests, self.odds_ratio, self.odds_ratio_conf_int
        shape = (len(self.classes), len(self.names), -1)
        values = np.concatenate([np.asarray(column).reshape(shape) for column in columns], axis=2)
        blocks: list[str | Table] = []
        for label, own in zip(self.classes, values, strict=True):
            rows = [(name, *map(number, row, styles)) for name, row in zip(self.names, own, strict=True)]
            blocks += [f"Log-odds of {self._comparison(listed([label]))}", Table(headers, rows)]
        return blocks
