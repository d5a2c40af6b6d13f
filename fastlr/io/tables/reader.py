"""Read CSV, TSV and Parquet files into features and labels."""

import contextlib
import warnings
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from fastlr.io.chunks import stack
from fastlr.io.streams import Input, Source, name_of
from fastlr.io.tables.file import TableFile, open_table
from fastlr.io.tables.part import Cells, Part
from fastlr.io.tables.schema import CategoryColumn, TableSchema
from fastlr.io.tables.survey import ColumnSurvey, survey_columns
from fastlr.io.tables.text import EXACT_INTEGERS, MISSING_WORDS, as_number, fold
from fastlr.parameters import require
from fastlr.threads import thread_count

_NO_NAME = ("", "__index_level_0__")  # as pandas writes its row labels to CSV and to Parquet


class Findings(NamedTuple):
    """What a training table showed, besides its schema."""

    descriptions: dict[str, str]  # how each column was read
    spellings: dict[Any, str]  # how each class is written
    label_counts: Counter[Any]


@dataclass
class TableReader:
    """Reads one table, by a model's `schema` or by the one that `learn` finds. No target means no labels."""

    source: Source
    schema: TableSchema = field(default_factory=lambda: TableSchema([]))
    encoding: str = "utf-8"
    decimal: str | None = None  # None: as the first rows show
    n_jobs: int | None = None
    on_progress: Callable[[float | None], object] = lambda share_read: None
    _kept: list[Part] = field(default_factory=list)

    def learn(
        self,
        target: str,
        categorical: Sequence[str] = (),
        drop: Sequence[str] = (),
        missing: Sequence[str] = (),
        has_reference: bool = False,
        keep: bool = True,
    ) -> Findings:
        """Find the schema and the classes. `keep` holds the cells in memory, to spare reading them again."""
        with self._open([target]) as file:
            target = file.names[file.find(target)]
            spelled, left_out = file.named(categorical), {target, *_NO_NAME, *file.named(drop)}
            names = [name for name in file.names if name not in left_out]
            spelled.intersection_update(names)
            self.schema = TableSchema([], decimal=file.decimal).for_file(target, missing)
            kept = list(self._parts(file, names, spelled)) if keep else []
            spellings, counts = self._learn_classes(kept if keep else self._parts(file, [], set()), missing)

        self._kept = list(self._labelled(_drained(kept)))
        surveys = {name: ColumnSurvey(name, name in spelled) for name in names}
        survey_columns(surveys, self.schema, lambda: self._kept or self._reread(names, spelled))
        descriptions = {name or "(no name)": "left out" for name in file.names}
        descriptions[target] = f"the label, with {len(counts):,} classes"
        for name, survey in surveys.items():
            column, descriptions[name] = survey.decide(self.schema.missing, has_reference)
            self.schema.columns += [column] if column else []
        if not self.schema.columns:
            raise ValueError(f"{file.name} has no column to learn from besides {target!r}.")
        return Findings(descriptions, spellings, counts)

    def _learn_classes(
        self, parts: Iterable[Part], missing: Sequence[str]
    ) -> tuple[dict[Any, str], Counter[Any]]:
        """Set the schema's classes, which are numbers if all the labels are. Return their spellings and counts."""
        labels, rows = ColumnSurvey(self.schema.target or "", is_categorical=True), Counter[str]()
        for part in parts:
            labels.list_categories(cells := part.cells(labels.name))
            for key, count in zip(cells.keys, cells.counts().tolist(), strict=True):
                rows[key] += count
        if not (keys := sorted(rows.keys() - {"", *map(fold, missing)})):
            raise ValueError(f"{name_of(self.source)} has no rows with a label.")
        if labels.merged:
            self._warn(f"among the labels, {labels.merged}")
        numbers = {key: as_number(key) for key in keys if key not in MISSING_WORDS}
        if numbers and all(abs(number) < EXACT_INTEGERS for number in numbers.values()):
            kind = int if all(number.is_integer() for number in numbers.values()) else float
            self.schema.classes = {key: kind(number) for key, number in numbers.items()}
        else:  # among words, a usual mark of absence such as "none" is a class
            self.schema.classes = {key: labels.categories[key] for key in keys}
        classes = self.schema.classes.items()
        spellings = {label: labels.categories[key] for key, label in classes}
        return spellings, Counter({label: rows[key] for key, label in classes})

    def read(self) -> tuple[Any, Any]:
        """The whole table."""
        if not (chunks := list(self.chunks())):
            raise ValueError(f"{name_of(self.source)} has a header but no rows.")
        return stack(chunks)

    def chunks(self) -> Iterator[tuple[Any, Any]]:
        """Features and labels, a bounded part at a time."""
        schema, unseen = self.schema, Counter[str]()
        names = [column.name for column in schema.columns]
        spelled = {column.name for column in schema.columns if isinstance(column, CategoryColumn)}
        for part in _drained(self._kept) if self._kept else self._reread(names, spelled):
            X, new = schema.encode(part)
            unseen += new
            yield X, self._labels(part.cells(schema.target)) if schema.target else None
        if unseen:
            counts = ", ".join(f"{count:,} in {name!r}" for name, count in unseen.items())
            self._warn(f"ignored cells whose category was not seen in training: {counts}")

    def _warn(self, message: str) -> None:
        warnings.warn(f"{name_of(self.source)}: {message}.", stacklevel=1)

    @contextlib.contextmanager
    def _open(self, expected: Sequence[str]) -> Iterator[TableFile]:
        with (
            Input(self.source) as stream,
            open_table(stream, expected, self.encoding, self.decimal, self.schema.decimal) as file,
        ):
            yield file

    def _reread(self, names: list[str], spelled: set[str]) -> Iterator[Part]:
        with self._open([*names, self.schema.target or ""]) as file:
            parts = self._parts(file, names, spelled)
            yield from self._labelled(parts) if self.schema.target else parts

    def _parts(self, file: TableFile, names: list[str], spelled: set[str]) -> Iterator[Part]:
        label = [self.schema.target] if self.schema.target else []
        for part in file.parts(names + label, spelled.union(label), thread_count(self.n_jobs)):
            yield part
            self.on_progress(file.share_read())

    def _labelled(self, parts: Iterable[Part]) -> Iterator[Part]:
        """The rows that have a label."""
        missing, n_left_out = self.schema.missing.difference(self.schema.classes), 0
        for part in parts:
            labels = part.cells(self.schema.target or "")
            if not missing.isdisjoint(labels.keys):
                kept = np.array([key not in missing for key in labels.keys]).take(labels.codes)
                n_left_out += int(np.count_nonzero(~kept))
                part = part.select(kept)
            if len(part):
                yield part
        if n_left_out:
            self._warn(f"left out {n_left_out:,} row(s) with no label")

    def _labels(self, cells: Cells) -> np.ndarray:
        """A label that training never saw is passed on as it is."""
        known = self.schema.classes
        is_numeric = not any(isinstance(label, str) for label in known.values())
        labels = []
        for key, text in zip(cells.keys, cells.texts, strict=True):
            number = as_number(key)
            labels.append(known.get(key, number if is_numeric and number.is_integer() else text))
        is_mixed = len({isinstance(label, str) for label in labels}) > 1
        return np.array(labels, object if is_mixed else None).take(cells.codes)


def _drained(parts: list[Part]) -> Iterator[Part]:
    """Let go of each part as it is used."""
    while parts:
        yield parts.pop(0)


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
    require("decimal", decimal, decimal in (None, ".", ","), "'.' or ','")
    reader = TableReader(path, encoding=encoding, decimal=decimal)
    if schema:
        if categorical or drop or drop_first:
            raise TypeError(
                "A `schema` fixes the columns, so leave out `categorical`, `drop` and `drop_first`."
            )
        reader.schema = schema.for_file(target, _listed(missing))
    elif target is None:
        raise TypeError("Pass the name of the label column as `target`, or a training file's `schema`.")
    else:
        reader.learn(target, _listed(categorical), _listed(drop), _listed(missing), drop_first)
    return *reader.read(), reader.schema
