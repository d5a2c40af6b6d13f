"""LIBSVM text and tables behind one interface: to train a model, and to read a file as a model needs it."""

import re
import reprlib
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from fastlr.io.cells import category_of
from fastlr.io.libsvm import LibsvmReader, count_labels
from fastlr.io.model_file import StoredModel
from fastlr.io.streams import Source, is_regular_file, name_of
from fastlr.io.table_formats import TextFormat
from fastlr.io.table_schema import NumberColumn, TableSchema
from fastlr.threads import thread_count

Chunks = Iterator[tuple[Any, Any]]
PLAUSIBLE_CLASSES = 100  # more are refused if most rows have their own: that fit would be huge and useless
_TABLE_NAME = re.compile(r"\.(csv|tsv|parquet|pq)(\.(gz|bz2|xz))?$", re.IGNORECASE)


@dataclass
class DataFile:
    """A file, and what the user says about it. The options are those of the command line."""

    source: Source
    target: str | None = None
    categorical: Sequence[str] = ()
    drop: Sequence[str] = ()
    missing: Sequence[str] = ()
    decimal: str | None = None
    encoding: str = "utf-8"
    zero_based: bool | None = None
    n_jobs: int | None = None
    shards: Sequence[str] = ()  # the paths that `source` stands for, if Dask is to read them
    on_progress: Callable[[float | None], object] = lambda share_read: None

    @property
    def name(self) -> str:
        return name_of(self.source)

    def libsvm_reader(self, **options: Any) -> LibsvmReader:
        return LibsvmReader(self.source, n_jobs=self.n_jobs, on_progress=self.on_progress, **options)

    def table_reader(self, **options: Any) -> Any:
        from fastlr.io.tables import TableReader  # needs the extra

        options |= {"text_format": TextFormat(self.encoding, self.decimal), "on_progress": self.on_progress}
        return TableReader(self.source, n_jobs=self.n_jobs, **options)


@dataclass
class TrainingData:
    chunks: Callable[[], Chunks]  # unless streaming, one chunk holds everything
    n_features: int
    label_counts: Counter[Any]
    attributes: dict[str, Any]  # what the model must remember to read other files alike
    descriptions: dict[str, str]  # how each column of a table was read

    def label(self, text: str) -> Any:
        """The class that the user means by `text`."""
        spellings = self.attributes["label_spellings_"]
        for label, spelling in spellings.items():
            if category_of(spelling) == category_of(text):
                return label
        raise ValueError(
            f"No class is named {text!r}; the classes are {reprlib.repr([*spellings.values()])}."
        )


def open_for_training(file: DataFile, streaming: bool, has_penalty: bool) -> TrainingData:
    """Read the file or, if `streaming`, survey it in bounded memory."""
    if streaming and not file.shards and not is_regular_file(file.source):
        raise ValueError(f"--stream reads its data more than once, so it needs a file, not {file.name}.")
    if file.shards:
        data = _shards_for_training(file, streaming)
    elif file.target is not None:
        data = _table_for_training(file, file.target, streaming, has_penalty)
    elif _TABLE_NAME.search(file.name) or file.categorical or file.drop or file.missing:
        raise ValueError(f"To read {file.name} as a table, name its label column with --target.")
    else:
        data = _libsvm_for_training(file, streaming)
    n_classes, n_rows = len(data.label_counts), data.label_counts.total()
    if not n_rows or not data.n_features:
        raise ValueError(f"{file.name} has no {'features' if n_rows else 'rows'}.")
    if n_classes > max(PLAUSIBLE_CLASSES, n_rows / 2):
        raise ValueError(
            f"{file.name} has {n_classes:,} different labels in {n_rows:,} rows: "
            "they look like measurements or identifiers, not classes."
        )
    return data


def _libsvm_for_training(file: DataFile, streaming: bool) -> TrainingData:
    reader = file.libsvm_reader(zero_based=file.zero_based, spellings={})
    chunks: Callable[[], Chunks]
    if streaming:
        survey = reader.survey()
        zero_based = survey.has_index_zero if file.zero_based is None else file.zero_based
        n_features, counts = max(survey.highest_index + zero_based, 0), survey.label_counts
        chunks = file.libsvm_reader(n_features=n_features, zero_based=zero_based).chunks
    else:
        X, y = reader.read()
        zero_based, n_features, counts = bool(reader.zero_based), X.shape[1], count_labels(y)
        chunks = [(X, y)].__iter__
    attributes = {"zero_based_": zero_based, "label_spellings_": reader.spellings}
    return TrainingData(chunks, n_features, counts, attributes, {})


def _shards_for_training(file: DataFile, streaming: bool) -> TrainingData:
    from fastlr.io.shards import read_shards  # needs the extra

    if streaming or file.target or file.categorical or file.drop or any(map(_TABLE_NAME.search, file.shards)):
        raise ValueError(
            "Shards and --scheduler are for LIBSVM files that are read whole, not tables or streams."
        )
    X, y, zero_based, counts, spellings = read_shards(file.shards, None, file.zero_based, file.n_jobs)
    attributes = {"zero_based_": zero_based, "label_spellings_": spellings}
    return TrainingData([(X, y)].__iter__, X.shape[1], counts, attributes, {})


def _table_for_training(file: DataFile, target: str, streaming: bool, has_penalty: bool) -> TrainingData:
    reader = file.table_reader()
    from fastlr.io.tables import ColumnChoices

    reader.learn(
        ColumnChoices(target, file.categorical, file.drop, file.missing, not has_penalty), not streaming
    )
    whole = [] if streaming else [reader.read()]
    attributes = {"table_schema_": reader.schema, "label_spellings_": reader.spellings}
    chunks = reader.chunks if streaming else whole.__iter__
    n_features = len(reader.schema.feature_names())
    return TrainingData(chunks, n_features, reader.label_counts, attributes, reader.descriptions)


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
    if schema is None and (file.target is not None or _TABLE_NAME.search(file.name)):
        if "feature_names_in_" not in attributes:
            raise ValueError(f"{file.name} is a table, but the model has no column names to match to it.")
        schema = TableSchema([NumberColumn(name) for name in attributes["feature_names_in_"]])
        schema.classes = dict(
            zip(map(category_of, spelled_classes(model)), attributes["classes_"], strict=True)
        )
    if schema:
        if needs_labels and not (file.target or schema.target):
            raise ValueError(f"Name the label column of {file.name} with --target.")
        schema = schema.for_file(file.target or schema.target, file.missing)
        yield from file.table_reader(schema=schema, needs_labels=needs_labels).chunks()
        return
    reader = file.libsvm_reader(
        n_features=attributes["n_features_in_"],
        zero_based=attributes.get("zero_based_", False) if file.zero_based is None else file.zero_based,
        zero_is_unseen="zero_based_" in attributes,
        needs_labels=needs_labels,
    )
    yield from reader.chunks()
    reader.warn_of_unseen()
