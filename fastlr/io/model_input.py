"""Read a data file as a stored model needs it, and spell the model's classes as its training file did."""

from typing import Any

import numpy as np

from fastlr.io.chunks import Chunks
from fastlr.io.data_file import DataFile
from fastlr.io.model_file import StoredModel
from fastlr.io.tables.schema import NumberColumn, TableSchema
from fastlr.io.tables.text import category_of
from fastlr.threads import thread_count


def spelled_classes(model: StoredModel) -> list[str]:
    """The model's classes, as its training file wrote them."""
    spellings = model.attributes.get("label_spellings_", {})
    classes = model.linear_model().classes
    return [
        spellings.get(label, _plain_spelling(shown))
        for label, shown in zip(classes.tolist(), classes, strict=True)
    ]


def _plain_spelling(label: Any) -> str:
    return str(label).removesuffix(".0") if isinstance(label, float | np.floating) else str(label)


def labelled_predictions(file: DataFile, stored: StoredModel) -> tuple[np.ndarray, ...]:
    """The file's labels, the predicted labels, the probabilities and the classes, spelled as in training."""
    names, n_threads = spelled_classes(stored), thread_count(file.n_jobs)
    spellings = dict(zip(stored.attributes["classes_"].tolist(), names, strict=True))
    model = stored.linear_model()._replace(classes=np.array(names, object))

    def spell(labels: list[Any]) -> np.ndarray:
        spellings.update({label: _plain_spelling(label) for label in set(labels).difference(spellings)})
        return np.fromiter(map(spellings.get, labels), object, len(labels))

    parts = [
        (spell(y.tolist()), model.predict(X, n_threads), model.predict_proba(X, n_threads))
        for X, y in read_for_model(file, stored, needs_labels=True)
    ]
    return *map(np.concatenate, zip(*parts, strict=True)), model.classes


def read_for_model(file: DataFile, model: StoredModel, needs_labels: bool) -> Chunks:
    """Stream the file's rows with the model's columns."""
    is_empty = True
    for chunk in _chunks_for_model(file, model, needs_labels):
        is_empty = False
        yield chunk
    if is_empty:
        raise ValueError(f"{file.name} has no rows.")


def _chunks_for_model(file: DataFile, model: StoredModel, needs_labels: bool) -> Chunks:
    attributes = model.attributes
    schema: TableSchema | None = attributes.get("table_schema_")
    if schema is None and file.is_table:
        if "feature_names_in_" not in attributes:
            raise ValueError(f"{file.name} is a table, but the model has no column names to match to it.")
        schema = TableSchema([NumberColumn(name) for name in attributes["feature_names_in_"]])
        schema.classes = dict(
            zip(map(category_of, spelled_classes(model)), attributes["classes_"], strict=True)
        )
    if schema:
        target = (file.target or schema.target) if needs_labels else None
        if needs_labels and not target:
            raise ValueError(f"Name the label column of {file.name} with --target.")
        yield from file.table_reader(schema.for_file(target, file.missing)).chunks()
        return
    reader = file.libsvm_reader(
        n_features=attributes["n_features_in_"],
        zero_based=attributes.get("zero_based_", False) if file.zero_based is None else file.zero_based,
        zero_is_unseen="zero_based_" in attributes,
        needs_labels=needs_labels,
    )
    yield from reader.chunks()
    reader.warn_of_unseen()
