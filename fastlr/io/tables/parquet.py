"""Read a Parquet file with Arrow, a bounded number of rows at a time."""

from collections.abc import Container, Iterator
from typing import Any

from pyarrow import parquet

from fastlr.io.tables.arrow import pa

PART_CELLS = 1 << 23  # larger parts meet each category less often, in more memory


class ParquetFile:
    """`source` is one of Arrow's open files."""

    def __init__(self, source: Any, decimal: str | None) -> None:
        self._file, self._rows_read = parquet.ParquetFile(source, pre_buffer=False), 0
        self.names: list[str] = self._file.schema_arrow.names
        self.decimal: str | None = decimal or "."

    def share_read(self) -> float | None:
        return self._rows_read / max(self._file.metadata.num_rows, 1)

    def tables(self, places: list[int], as_text: Container[int], n_threads: int) -> Iterator[Any]:
        """Yield the columns at `places`, in the types that the file gives them."""
        names = [self.names[place] for place in places]
        for batch in self._file.iter_batches(PART_CELLS // len(names) + 1, None, names, n_threads > 1):
            self._rows_read += len(batch)
            yield pa.Table.from_batches([batch.select(names)])
