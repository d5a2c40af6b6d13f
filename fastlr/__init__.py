"""Fast logistic and softmax regression.

Public names are imported on first use, so that a program pays only for the parts that it calls.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

__version__ = "0.1.0"

if TYPE_CHECKING:
    from fastlr.analysis.evaluation import evaluate as evaluate
    from fastlr.analysis.inference import summary as summary
    from fastlr.estimators.logistic import LogisticRegression as LogisticRegression
    from fastlr.estimators.logistic_cv import LogisticRegressionCV as LogisticRegressionCV
    from fastlr.estimators.path import regularization_path as regularization_path
    from fastlr.estimators.sgd import SGDLogisticRegression as SGDLogisticRegression
    from fastlr.estimators.storage import load as load
    from fastlr.estimators.storage import save as save
    from fastlr.io.libsvm.reader import iter_libsvm as iter_libsvm
    from fastlr.io.libsvm.reader import load_libsvm as load_libsvm
    from fastlr.io.libsvm.shards import load_libsvm_shards as load_libsvm_shards
    from fastlr.io.tables.reader import load_table as load_table

# Where each public name lives. A name that maps to itself, under `fastlr.`, is a module.
_HOMES: dict[str, str] = {
    "LogisticRegression": "estimators.logistic",
    "SGDLogisticRegression": "estimators.sgd",
    "LogisticRegressionCV": "estimators.logistic_cv",
    "regularization_path": "estimators.path",
    "datasets": "datasets",
    "evaluate": "analysis.evaluation",
    "iter_libsvm": "io.libsvm.reader",
    "load": "estimators.storage",
    "load_libsvm": "io.libsvm.reader",
    "load_libsvm_shards": "io.libsvm.shards",
    "load_table": "io.tables.reader",
    "ops": "ops",
    "plot": "plot",
    "summary": "analysis.inference",
    "save": "estimators.storage",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'fastlr' has no attribute {name!r}")
    module = import_module(f"fastlr.{_HOMES[name]}")
    globals()[name] = module if _HOMES[name] == name else getattr(module, name)
    return globals()[name]


def __dir__() -> list[str]:
    return [*_HOMES, "__version__"]
