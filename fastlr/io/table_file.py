"""Read the cells of a table through DuckDB."""

import contextlib
import difflib
import io
import re
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np

from fastlr.io.cells import EXACT_INTEGERS, AmbiguousNumberError, Cells, fold_name
from fastlr.io.streams import Input, Source, is_regular_file, name_of
from fastlr.io.table_formats import DelimitedFormat, ParquetFormat, TextFormat
from fastlr.threads import thread_count

try:
    import duckdb
except ImportError as error:
    raise ImportError('Tables need DuckDB. In the fastlr folder, run: pip install ".[tables]"') from error


Columns = dict[int, np.ndarray]  # by position
_TEXT = "coalesce(c{}::VARCHAR, '')"


class TableFile(contextlib.ExitStack):
    """An open table. `expected` holds column names that tell the header from any titles above it."""

    def __init__(
        self,
        source: Source,
        expected: Sequence[str],
        text_format: TextFormat,
        usual_decimal: str | None,
        n_jobs: int | None,
    ) -> None:
        super().__init__()
        self.name, self._encoding = name_of(source), text_format.encoding
        self._format: ParquetFormat | DelimitedFormat
        with self._reporting_faults(), contextlib.ExitStack() as cleanup:
            self._input = cleanup.enter_context(Input(source))
            folder = cleanup.enter_context(tempfile.TemporaryDirectory(prefix="fastlr-"))
            settings: Any = {"threads": thread_count(n_jobs), "autoinstall_known_extensions": False}
            self._database = cleanup.enter_context(
                duckdb.connect(config={**settings, "temp_directory": folder})
            )
            self._database.execute("SET enable_progress_bar = false")
            stream, scratch = io.BufferedReader(self._input), Path(folder, "part")
            if stream.peek(5).startswith(b"PAR1\x15"):
                in_place = is_regular_file(source) and not self._input.is_compressed
                path, copy_from = (Path(self.name), None) if in_place else (scratch, stream)
                self._format = ParquetFormat(self._database, path, copy_from)
                self.decimal = text_format.decimal or self._format.decimal
            else:
                self._format = DelimitedFormat(stream, self.name, scratch, expected, self._encoding)
                usual_decimal = "." if self._format.separator == "," else usual_decimal
                self.decimal = text_format.decimal or self._format.decimal or usual_decimal
            self.push(cleanup.pop_all())
        self.names = self._format.names
        self._places = defaultdict[str, list[int]](list)
        for place, name in enumerate(self.names):
            self._places[fold_name(name)].append(place)

    def find(self, name: str) -> int:
        """The position of the column with this name or, failing that, with a like name."""
        alike = self._places[fold_name(name)]
        matches = [place for place in alike if self.names[place] == name] or alike
        if len(matches) > 1:
            raise ValueError(f"{self.name} has {len(matches)} columns named {name!r}; rename them.")
        if not matches:
            close = difflib.get_close_matches(name, self.names, 1, 0.75)
            listed = ", ".join(repr(other[:40]) for other in self.names[:12]) + ", ..." * (
                len(self.names) > 12
            )
            advice = f"did you mean {close[0]!r}?" if close else f"its header row holds {listed}."
            raise ValueError(f"{self.name} has no column named {name!r}; {advice}")
        return matches[0]

    def named(self, lists: Sequence[str]) -> set[str]:
        """The columns that the user means, each item being one name or several joined by commas."""
        items = ([item] if self._places[fold_name(item)] else item.split(",") for item in lists)
        return {self.names[self.find(name)] for item in items for name in item}

    def share_read(self) -> float | None:
        return (
            self._format.share_read if isinstance(self._format, ParquetFormat) else self._input.share_read()
        )

    def parts(self, names: Sequence[str], label: str | None) -> Iterator[dict[str, Cells]]:
        """Yield, once only, the cells of these columns and of `label`, which keep their spelling."""
        places = {name: self.find(name) for name in [*names, *filter(None, [label])]}
        as_text = self._format.wordy | ({places[label]} if label else set())
        numeric, wordy = sorted(set(places.values()) - as_text), sorted(set(places.values()) & as_text)
        rows_before, is_clean = 0, True
        with self._reporting_faults():
            for _ in self._format.parts():
                fetched = self._fetch_clean(numeric, wordy) if is_clean else None
                is_clean = fetched is not None
                numbers, texts = fetched or self._fetch_any(numeric, wordy)
                row_numbers = np.arange(len(next(iter((numbers or texts).values())))) + rows_before + 1
                rows_before += len(row_numbers)
                cells = {
                    place: Cells.interpret(
                        row_numbers, numbers.get(place), texts.pop(place, None), self.decimal
                    )
                    for place in set(places.values())
                }
                yield {name: cells[place] for name, place in places.items()}

    def _query(self, columns: list[str], source: str) -> list[Any]:
        if not columns:
            return []
        return list(
            self._database.execute(f"SELECT {', '.join(columns)} FROM {source}").fetchnumpy().values()
        )

    def _fetch_clean(self, numeric: list[int], wordy: list[int]) -> tuple[Columns, Columns] | None:
        """The quick way, if the numeric columns hold only plain numbers and empty cells."""
        columns = [f"c{place}::DOUBLE" for place in numeric] + [_TEXT.format(place) for place in wordy]
        try:
            found = self._query(columns, self._format.sql(set(numeric), self.decimal))
        except (duckdb.ConversionException, duckdb.InvalidInputException):
            return None
        numbers = {place: np.ma.filled(column, np.nan) for place, column in zip(numeric, found, strict=False)}
        if any((np.abs(column) >= EXACT_INTEGERS).any() for column in numbers.values()):
            return None
        return numbers, dict(zip(wordy, found[len(numeric) :], strict=True))

    def _fetch_any(self, numeric: list[int], wordy: list[int]) -> tuple[Columns, Columns]:
        """Try each cell as a number. Infinity marks those whose text needs a closer look."""
        part, numbers = self._format.sql((), None), {}
        if numeric:
            # One long column of cells, because planning an expression for each of many columns is slow.
            cast = "DOUBLE" if isinstance(self._format, ParquetFormat) else "VARCHAR"
            cells = f"(SELECT unnest([{', '.join(f'c{place}::{cast}' for place in numeric)}]) AS cell FROM {part})"
            has_commas = self.decimal == "," and cast == "VARCHAR"
            cell = "replace(replace(cell, '.', 'x'), ',', '.')" if has_commas else "cell"
            (flat,) = self._query(
                [f"coalesce(try_cast({cell} AS DOUBLE), if(cell IS NULL, 'nan', 'inf')::DOUBLE)"], cells
            )
            columns = np.asarray(flat).reshape(-1, len(numeric)).T.copy()
            columns[np.abs(columns) >= EXACT_INTEGERS] = np.inf
            numbers = dict(zip(numeric, columns, strict=True))
        wordy = wordy + [place for place in numeric if np.isinf(numbers[place]).any()]
        return numbers, dict(
            zip(wordy, self._query([_TEXT.format(place) for place in wordy], part), strict=True)
        )

    @contextlib.contextmanager
    def _reporting_faults(self) -> Iterator[None]:
        try:
            yield
        except AmbiguousNumberError as error:
            raise ValueError(
                f"{self.name}: the comma in '{error}' could mark decimals or thousands. "
                "Give the decimal mark with --decimal , or --decimal ."
            ) from None
        except UnicodeError:
            raise ValueError(
                f"{self.name} is not {self._encoding} text. Save it as 'CSV UTF-8', or name its encoding, as "
                "in --encoding cp1252 (Excel's CSV on Windows) or --encoding utf-16 (its 'Unicode text')."
            ) from None
        except duckdb.Error as error:
            if isinstance(error.__cause__, KeyboardInterrupt | SystemExit):
                raise error.__cause__ from None
            message = str(error)
            if not (line := re.search(r"CSV Error on Line: (\d+)", message)):
                raise ValueError(
                    f"{self.name} cannot be read as a table: {message.splitlines()[0]}"
                ) from None
            if counts := re.search(r"Expected Number of Columns: (\d+) Found: (\d+)", message):
                cause = f"the header has {counts[1]} cells, and this row has {counts[2]}"
            else:
                cause = message.partition("Possible ")[0].strip().splitlines()[-1]
            raise ValueError(
                f"{self.name}, line {self._format.lines_before + int(line[1])}: {cause}"
            ) from None
