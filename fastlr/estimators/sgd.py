"""The estimator that learns by gradient descent."""

import contextlib
import signal
import threading
from collections.abc import Iterator
from dataclasses import fields
from typing import Any, Self

import numpy as np
from sklearn.utils.validation import validate_data

from fastlr.data.labels import check_labels, encode_labels, make_targets
from fastlr.data.matrix import CheckedMatrix
from fastlr.estimators.base import LinearClassifier, seed_from
from fastlr.model import check_threshold, check_width
from fastlr.sgd.settings import SGDSettings
from fastlr.sgd.stream import Stream
from fastlr.sgd.training import train
from fastlr.threads import thread_count


@contextlib.contextmanager
def _uninterrupted() -> Iterator[None]:
    """Make Ctrl-C wait for the end of the block."""
    handler = signal.getsignal(signal.SIGINT)
    if threading.current_thread() is not threading.main_thread() or not callable(handler):
        yield
        return
    interrupts = []
    signal.signal(signal.SIGINT, lambda *arguments: interrupts.append(arguments))
    try:
        yield
    finally:
        signal.signal(signal.SIGINT, handler)
        if interrupts:
            handler(*interrupts[0])


class SGDLogisticRegression(LinearClassifier):
    """Logistic and softmax regression by stochastic, mini-batch or full-batch gradient descent.

    The objective and the inputs are those of `LogisticRegression`, which is the better choice for rows that
    fit in memory: it reaches the optimum, where a descent only nears it.

    Parameters
    ----------
    C : Inverse strength of the penalty; `np.inf` for none.
    l1_ratio : The L1 share of the penalty, from 0 to 1.
    batch_size : Rows in each step. None means all of them.
    learning_rate : "auto" gives each column its own falling rate, and needs no scaling or tuning. "constant"
        is `eta0`, a number is that constant, and "invscaling" is `eta0 / step ** power_t`.
    max_iter : The most epochs in `fit`.
    tol : `fit` stops after `n_iter_no_change` epochs in a row that lower the objective by less than this
        share. None runs all `max_iter` epochs.
    backend : "numba", "cython" or "numpy". With one seed they agree to rounding.
    eta0, power_t : See `learning_rate`.
    shuffle : Visit the rows of each epoch or chunk in a new random order.
    average : Return the average of the coefficients along the way, later ones counting for more.
    early_stopping : Hold out `validation_fraction` of each class, stop by its loss, and keep the best epoch.
    validation_fraction, n_iter_no_change : See `early_stopping` and `tol`.
    fit_intercept, class_weight, threshold, random_state, verbose : As in `LogisticRegression`.
    n_jobs : Threads for checking and predicting. The descent itself uses one.

    Attributes
    ----------
    coef_, intercept_, classes_, n_features_in_, feature_names_in_ : As in scikit-learn.
    n_iter_ : Epochs, and calls of `partial_fit`, so far.
    history_ : A `Step` for each of those. Its `objective` takes each row's loss just before the row's own step.
    validation_losses_ : With `early_stopping`, the mean loss of the held-out rows after each epoch.
    """

    def __init__(
        self,
        C: float = 1.0,
        l1_ratio: float = 0.0,
        batch_size: int | None = 1,
        learning_rate: str | float = "auto",
        max_iter: int = 1000,
        tol: float | None = 1e-4,
        backend: str = "numba",
        *,
        eta0: float = 0.01,
        power_t: float = 0.5,
        shuffle: bool = True,
        average: bool = False,
        early_stopping: bool = False,
        validation_fraction: float = 0.1,
        n_iter_no_change: int = 5,
        fit_intercept: bool = True,
        class_weight: dict[Any, float] | str | None = None,
        threshold: float = 0.5,
        random_state: Any = 0,
        n_jobs: int | None = None,
        verbose: int = 0,
    ) -> None:
        self.C = C
        self.l1_ratio = l1_ratio
        self.batch_size = batch_size
        self.learning_rate = learning_rate
        self.max_iter = max_iter
        self.tol = tol
        self.backend = backend
        self.eta0 = eta0
        self.power_t = power_t
        self.shuffle = shuffle
        self.average = average
        self.early_stopping = early_stopping
        self.validation_fraction = validation_fraction
        self.n_iter_no_change = n_iter_no_change
        self.fit_intercept = fit_intercept
        self.class_weight = class_weight
        self.threshold = threshold
        self.random_state = random_state
        self.n_jobs = n_jobs
        self.verbose = verbose

    def _settings(self) -> SGDSettings:
        own = {field.name: getattr(self, field.name) for field in fields(SGDSettings) if field.name != "seed"}
        return SGDSettings(**own, seed=seed_from(self.random_state))

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fit X, which may be sparse, an array or a DataFrame, to the labels y. A fit that fails changes nothing."""
        settings, names = self._settings(), self._describe_input(X, y)
        matrix = CheckedMatrix(X, thread_count(settings.n_jobs))
        targets = make_targets(y, matrix.n_rows, sample_weight, settings.class_weight)
        check_threshold(self.threshold, len(targets.classes))
        attributes, warning = train(matrix, targets, settings)
        self._adopt(attributes | names, warning)
        return self

    def partial_fit(
        self, X: Any, y: Any, classes: Any = None, sample_weight: Any = None, n_rows: int | None = None
    ) -> Self:
        """Visit each of these rows once, continuing from the last call or `fit`. A call that fails changes nothing.

        The first call needs `classes`: every label that the stream may hold. `C` multiplies the loss of all the
        rows so far, each counted as new, unless some call gives `n_rows`, the size of the whole data set.
        """
        settings, names = self._settings(), self._describe_input(X, y)
        if settings.early_stopping:
            raise ValueError("early_stopping needs all the rows at once. Set it to False for partial_fit.")
        if classes is not None:
            classes = np.ravel(list(classes) if isinstance(classes, set | frozenset) else classes)
            classes = encode_labels(check_labels(classes, len(classes)))[0] if len(classes) else classes
        is_first = not hasattr(self, "_state_")
        if not is_first and (names or hasattr(self, "feature_names_in_")):
            validate_data(self, X, reset=False, skip_check_array=True, ensure_2d=False)
        matrix = CheckedMatrix(X, thread_count(settings.n_jobs))
        if is_first:
            if classes is None:
                raise ValueError("classes must be passed on the first call to partial_fit.")
            stream = Stream(settings, classes, matrix.n_columns, n_rows)
        else:
            if classes is not None and classes.tolist() != self.classes_.tolist():
                raise ValueError(f"classes is {classes.tolist()}, but was {self.classes_.tolist()} before.")
            check_width(matrix.n_columns, self.n_features_in_, type(self).__name__)
            stream = Stream.resume(settings, vars(self), n_rows)
            names = {name: value for name, value in vars(self).items() if name.endswith("_")}
        check_threshold(self.threshold, len(stream.classes))
        keep = stream.try_out(matrix, y, sample_weight)
        with _uninterrupted():  # the coefficients may change in place, and must match the other attributes
            keep()
            stream.end_epoch()
            self._adopt(names | stream.attributes())
        return self
