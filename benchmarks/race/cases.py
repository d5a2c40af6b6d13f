"""What is raced: a data set and a penalty."""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp


@dataclass(frozen=True)
class Case:
    source: str  # a name or a path that `datasets.load` accepts
    C: float = 1.0
    l1_ratio: float = 0.0

    def __str__(self) -> str:
        penalty = {0.0: "", 1.0: "L1, "}.get(self.l1_ratio, f"l1_ratio={self.l1_ratio:g}, ")
        return f"{self.source}, {penalty}C={self.C:g}"


@dataclass(frozen=True)
class Problem:
    """A case with its data in memory."""

    X: Any
    y: np.ndarray
    n_classes: int
    C: float
    l1_ratio: float

    @property
    def sparse(self) -> bool:
        return bool(sp.issparse(self.X))

    @property
    def binary(self) -> bool:
        return self.n_classes == 2

    @property
    def n_coefficients(self) -> int:
        return int(self.X.shape[1]) * (1 if self.binary else self.n_classes)

    @property
    def alpha(self) -> float:
        """The penalty's weight in libraries that average the loss."""
        return 1 / (self.C * len(self.y))


OFFLINE = {
    "synthetic": Case("synthetic"),
    "synthetic-l1": Case("synthetic", l1_ratio=1.0),
    "synthetic-softmax": Case("synthetic_softmax"),
    "digits": Case("digits"),
    "breast_cancer": Case("breast_cancer"),
    "iris": Case("iris"),
}
REAL_L2 = {
    "imdb": Case("imdb"),
    "imdb-c100": Case("imdb", C=100.0),
    "flights-c0.1": Case("flights", C=0.1),
    "flights": Case("flights"),
    "wordnet": Case("wordnet"),
    "fashion_mnist": Case("fashion_mnist"),
    "adult": Case("adult"),
}
REAL_L1 = {
    "imdb-l1": Case("imdb", C=4.0, l1_ratio=1.0),
    "flights-l1": Case("flights", C=0.3, l1_ratio=1.0),
    "wordnet-l1": Case("wordnet", l1_ratio=1.0),
    "wordnet-elastic": Case("wordnet", l1_ratio=0.5),
}
CASES = OFFLINE | REAL_L2 | REAL_L1
GROUPS = {"offline": OFFLINE, "real": REAL_L2 | REAL_L1, "real-l2": REAL_L2, "real-l1": REAL_L1}
