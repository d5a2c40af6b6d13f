"""Read CSV, TSV and Parquet files into features and labels."""

import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from fastlr.io.cells import EXACT_INTEGERS, MISSING_WORDS, Cells, fold
from fastlr.io.chunks import stack
from fastlr.io.streams import Source, name_of
from fastlr.io.table_file import TableFile
from fastlr.io.table_formats import TextFormat
from fastlr.io.table_schema import NumberColumn, TableSchema
from fastlr.io.table_survey import ColumnSurvey, as_number, stray_word, survey_columns

Part = dict[str, Cells]


@dataclass
class ColumnChoices:
    """What the user says about a training table."""

    target: str
    categorical: Sequence[str] = ()
    drop: Sequence[str] = ()
    missing: Sequence[str] = ()
    has_reference: bool = False  # without a penalty, a full set of one-hot columns has no unique fit


@dataclass
class TableReader:
    """Reads one table, by a model's `schema` or by the one that `learn` finds."""

    source: Source
    schema: TableSchema = field(default_factory=lambda: TableSchema([]))
    needs_labels: bool = True
    text_format: TextFormat = field(default_factory=TextFormat)
    n_jobs: int | None = None
    on_progress: Callable[[float | None], object] = lambda share_read: None
    descriptions: dict[str, str] = field(default_factory=dict)  # how `learn` read each column
    spellings: dict[Any, str] = field(default_factory=dict)  # how `learn` saw each class written
    label_counts: Counter[Any] = field(default_factory=Counter)
    _kept: list[Part] = field(default_factory=list)

    def learn(self, choices: ColumnChoices, keep: bool) -> None:
        """Find the schema and the classes. `keep` holds the cells in memory, to spare reading them again."""
        with self._open([choices.target]) as file:
            target = file.names[file.find(choices.target)]
            categorical, dropped = file.named(choices.categorical), file.named(choices.drop)
            self.descriptions = {name: "left out" for name in file.names if name}
            if "" in file.names:
                self.descriptions["(no name)"] = "left out"
            names = [name for name in file.names if name and name != target and name not in dropped]
            self.schema = TableSchema([], target, [*MISSING_WORDS, *map(fold, choices.missing)], file.decimal)
            self._kept = list(self._parts(file, names)) if keep else []

        def read_parts() -> Iterable[Part]:
            return self._kept if keep else self._reread(names)

        missing = frozenset(self.schema.missing_words)
        surveys = [ColumnSurvey(name, name in categorical) for name in names]
        labels = ColumnSurvey(target, is_categorical=True)
        survey_columns(file.name, [*surveys, labels], missing, read_parts)
        if not labels.n_rows:
            raise ValueError(f"{file.name} has no rows with a label.")
        self._learn_classes(labels)
        for survey in surveys:
            column, self.descriptions[survey.name] = survey.decide(missing, choices.has_reference)
            self.schema.columns += [column] if column else []
        if not self.schema.columns:
            raise ValueError(f"{file.name} has no column to learn from besides {target!r}.")

    def _learn_classes(self, labels: ColumnSurvey) -> None:
        if labels.merged:
            self._warn(f"among the labels, {labels.merged}")
        keys = sorted(labels.categories)
        numbers = [as_number(key) for key in keys]
        is_whole = all(abs(number) < EXACT_INTEGERS and number.is_integer() for number in numbers)
        values: list[Any] = [labels.spellings[key] for key in keys]
        if is_whole or all(abs(number) < EXACT_INTEGERS for number in numbers):
            values = [int(number) for number in numbers] if is_whole else numbers
        self.schema.classes = dict(zip(keys, values, strict=True))
        self.spellings = {value: labels.spellings[key] for key, value in zip(keys, values, strict=True)}
        self.label_counts = Counter(
            {value: labels.categories[key] for key, value in zip(keys, values, strict=True)}
        )
        self.descriptions[labels.name] = f"the label, with {len(keys):,} classes"

    def read(self) -> tuple[Any, Any]:
        """The whole table."""
        chunks = list(self.chunks())
        if not chunks:
            raise ValueError(f"{name_of(self.source)} has a header but no rows.")
        return stack(chunks)

    def chunks(self) -> Iterator[tuple[Any, Any]]:
        """Features and labels (None if not needed), a bounded part at a time."""
        unseen: dict[str, int] = {}
        names = [column.name for column in self.schema.columns]
        kept = (self._kept.pop(0) for _ in range(len(self._kept)))
        for part in kept if self._kept else self._reread(names):
            self._check_numbers(part)
            y = self._labels(part[self._label]) if self._label else None
            yield self.schema.encode(part, unseen), y
        if unseen:
            counts = ", ".join(f"{count:,} in {name!r}" for name, count in unseen.items())
            self._warn(f"ignored cells whose category was not seen in training: {counts}")

    @property
    def _label(self) -> str | None:
        return self.schema.target if self.needs_labels else None

    def _warn(self, message: str) -> None:
        warnings.warn(f"{name_of(self.source)}: {message}.", stacklevel=1)

    def _open(self, expected: Sequence[str]) -> TableFile:
        return TableFile(self.source, expected, self.text_format, self.schema.decimal, self.n_jobs)

    def _reread(self, names: list[str]) -> Iterator[Part]:
        with self._open([*names, self.schema.target or ""]) as file:
            yield from self._parts(file, names)

    def _parts(self, file: TableFile, names: list[str]) -> Iterator[Part]:
        n_unlabelled = 0
        for part in file.parts(names, self._label):
            if self._label and not (labelled := self._labelled(part[self._label])).all():
                n_unlabelled += int(np.count_nonzero(~labelled))
                part = {name: cells.select(labelled) for name, cells in part.items()}
            if len(next(iter(part.values())).numbers):
                yield part
            self.on_progress(file.share_read())
        if n_unlabelled:
            self._warn(f"left out {n_unlabelled:,} row(s) with no label")

    def _labelled(self, labels: Cells) -> np.ndarray:
        """Which rows have a label. Among words, a usual mark of absence such as "none" is a class."""
        missing = {"", *self.schema.missing_words} - self.schema.classes.keys()
        if not self.schema.classes and (
            np.isnan(labels.numbers).all() or len(labels.words(frozenset(missing)))
        ):
            missing = {"", *self.schema.missing_words[len(MISSING_WORDS) :]}
        return np.array([key not in missing for key in labels.keys], bool)[labels.codes]

    def _check_numbers(self, part: Part) -> None:
        missing, file = frozenset(self.schema.missing_words), name_of(self.source)
        for column in self.schema.columns:
            cells = part[column.name]
            if isinstance(column, NumberColumn):
                if len(words := cells.words(missing)):
                    raise ValueError(stray_word(file, column.name, cells, words[0]))
                if column.fill is None and len(empty := cells.row_numbers[np.isnan(cells.numbers)]):
                    raise ValueError(f"{file}, data row {empty[0]:,}: column {column.name!r} is empty.")

    def _labels(self, cells: Cells) -> np.ndarray:
        """A label that training never saw is passed on as it is."""
        known = self.schema.classes
        is_numeric = not any(isinstance(label, str) for label in known.values())
        labels = []
        for key, text in zip(cells.keys, cells.texts, strict=True):
            number = as_number(key)
            labels.append(known.get(key, number if is_numeric and number.is_integer() else text.strip()))
        is_mixed = len({isinstance(label, str) for label in labels}) > 1
        return np.array(labels, object if is_mixed else None)[cells.codes]


def _listed(items: Sequence[str]) -> Sequence[str]:
    return [items] if isinstance(items, str) else items


def load_table(
    path: Source,
    target: str | None = None,
    *,
    schema: TableSchema | None = None,
    categorical: Sequence[str] = (),
    drop: Sequence[str] = (),
    missing: Sequence[str] = (),
    drop_first: bool = False,
    decimal: str | None = None,
    encoding: str = "utf-8",
) -> tuple[Any, Any, TableSchema]:
    """Read a CSV, TSV or Parquet file as `fastlr train` does, and return `(X, y, schema)`.

    For a training file, name the `target`. For later files, pass the `schema` that the training file gave
    (a model from `fastlr train` has it as `table_schema_`); `y` is None unless `target` is named too.
    `drop_first` gives each column's first category no feature, as a fit with no penalty needs.
    The other arguments are the command's options of the same names.
    """
    reader = TableReader(path, needs_labels=target is not None, text_format=TextFormat(encoding, decimal))
    if schema:
        if categorical or drop or drop_first:
            raise TypeError(
                "A `schema` fixes the columns, so leave out `categorical`, `drop` and `drop_first`."
            )
        reader.schema = schema.for_file(target, _listed(missing))
    elif target is None:
        raise TypeError("Pass the name of the label column as `target`, or a training file's `schema`.")
    else:
        choices = ColumnChoices(target, _listed(categorical), _listed(drop), _listed(missing), drop_first)
        reader.learn(choices, keep=True)
    return *reader.read(), reader.schema
