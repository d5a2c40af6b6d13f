"""Read a data file to train on it, noting what the model must remember to read others alike."""

import reprlib
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

from fastlr.io.chunks import Chunks
from fastlr.io.data_file import DataFile
from fastlr.io.libsvm.reader import count_labels
from fastlr.io.streams import is_regular_file
from fastlr.io.tables.schema import TableSchema
from fastlr.io.tables.text import category_of

PLAUSIBLE_CLASSES = 100  # more are refused if most rows have their own: that fit would be huge and useless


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
    elif file.is_table:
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
        counts = reader.survey()
        n_features, chunks = reader.n_features or 0, replace(reader, spellings=None).chunks
    else:
        X, y = reader.read()
        counts, n_features, chunks = count_labels(y), X.shape[1], [(X, y)].__iter__
    attributes = {"zero_based_": reader.zero_based, "label_spellings_": reader.spellings}
    return TrainingData(chunks, n_features, counts, attributes, {})


def _shards_for_training(file: DataFile, streaming: bool) -> TrainingData:
    from fastlr.io.libsvm.shards import read_shards  # needs the extra

    if streaming or file.is_table:
        raise ValueError(
            "Shards and --scheduler are for LIBSVM files that are read whole, not tables or streams."
        )
    X, y, zero_based, counts, spellings = read_shards(file.shards, None, file.zero_based, file.n_jobs)
    attributes = {"zero_based_": zero_based, "label_spellings_": spellings}
    return TrainingData([(X, y)].__iter__, X.shape[1], counts, attributes, {})


def _table_for_training(file: DataFile, target: str, streaming: bool, has_penalty: bool) -> TrainingData:
    reader = file.table_reader(TableSchema([]))
    found = reader.learn(target, file.categorical, file.drop, file.missing, not has_penalty, not streaming)
    chunks = reader.chunks if streaming else [reader.read()].__iter__
    attributes = {"table_schema_": reader.schema, "label_spellings_": found.spellings}
    n_features = len(reader.schema.feature_names())
    return TrainingData(chunks, n_features, found.label_counts, attributes, found.descriptions)
