"""A LIBSVM file or a table, as the command line describes it."""

import re
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from fastlr.io.libsvm.reader import LibsvmReader
from fastlr.io.streams import Source, name_of
from fastlr.io.tables.schema import TableSchema

if TYPE_CHECKING:
    from fastlr.io.tables.reader import TableReader

_TABLE_NAME = re.compile(r"\.(csv|tsv|parquet|pq)(\.(gz|bz2|xz|zip))?$", re.IGNORECASE)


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

    @property
    def is_table(self) -> bool:
        """Whether its name or the options say so."""
        options = self.target is not None or self.categorical or self.drop or self.missing
        return bool(options or any(map(_TABLE_NAME.search, [self.name, *self.shards])))

    def libsvm_reader(self, **options: Any) -> LibsvmReader:
        return LibsvmReader(self.source, n_jobs=self.n_jobs, on_progress=self.on_progress, **options)

    def table_reader(self, schema: TableSchema) -> "TableReader":
        from fastlr.io.tables.reader import TableReader  # needs the extra

        return TableReader(self.source, schema, self.encoding, self.decimal, self.n_jobs, self.on_progress)
