"""An open table of either format: its columns by name, and its rows a part at a time."""

import contextlib
import difflib
import io
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from fastlr.io.streams import Input
from fastlr.io.tables.arrow import pa, to_part
from fastlr.io.tables.delimited import DelimitedFile
from fastlr.io.tables.part import Part
from fastlr.io.tables.text import AmbiguousNumberError, fold_name
from fastlr.wording import first_few

if TYPE_CHECKING:
    from fastlr.io.tables.parquet import ParquetFile


class TableFile:
    def __init__(self, name: str, content: "DelimitedFile | ParquetFile") -> None:
        self.name, self._content = name, content
        self.names, self.decimal, self.share_read = content.names, content.decimal, content.share_read
        self._places = defaultdict[str, list[int]](list)
        for place, column in enumerate(self.names):
            self._places[fold_name(column)].append(place)

    def find(self, name: str) -> int:
        """The position of the column with this name or, failing that, with a like name."""
        alike = self._places[fold_name(name)]
        matches = [place for place in alike if self.names[place] == name] or alike
        if len(matches) > 1:
            raise ValueError(f"{self.name} has {len(matches)} columns named {name!r}; rename them.")
        if not matches:
            close = difflib.get_close_matches(name, self.names, 1, 0.75)
            listed = first_few((repr(other[:40]) for other in self.names), 12)
            advice = f"did you mean {close[0]!r}?" if close else f"its header row holds {listed}."
            raise ValueError(f"{self.name} has no column named {name!r}; {advice}")
        return matches[0]

    def named(self, lists: Sequence[str]) -> set[str]:
        """The columns that the user means, each item being one name or several joined by commas."""
        items = ([item] if self._places[fold_name(item)] else item.split(",") for item in lists)
        return {self.names[self.find(name)] for item in items for name in item}

    def parts(self, names: Sequence[str], spelled: set[str], n_threads: int) -> Iterator[Part]:
        """Yield these columns, once only. In the `spelled` ones, numbers keep their text too."""
        places = {name: self.find(name) for name in names}
        distinct = {place: index for index, place in enumerate(sorted(set(places.values())))}
        rows_before = 0
        for table in self._content.tables(list(distinct), {places[name] for name in spelled}, n_threads):
            if len(table):
                table = table.select([distinct[place] for place in places.values()]).rename_columns([*places])
                part = to_part(table, self.name, rows_before, spelled, self.decimal, n_threads)
                rows_before += len(table)
                del table  # the next one can then have its memory
                yield part
        pa.default_memory_pool().release_unused()


@contextlib.contextmanager
def open_table(
    stream: Input, expected: Sequence[str], encoding: str, decimal: str | None, usual_decimal: str | None
) -> Iterator[TableFile]:
    """`expected` holds column names that tell the header from any titles above it."""
    with _reporting_faults(stream.name, encoding), contextlib.ExitStack() as cleanup:
        buffered = io.BufferedReader(stream)
        if not buffered.peek(5).startswith(b"PAR1\x15"):
            text = io.TextIOWrapper(buffered, encoding)
            yield TableFile(stream.name, DelimitedFile(stream, text, expected, decimal, usual_decimal))
            return
        from fastlr.io.tables.parquet import ParquetFile  # slow to import

        path = stream.name
        if not stream.is_plain_file:  # Parquet is read from its end
            path = str(Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="fastlr-")), "table"))
            with open(path, "wb") as copy:
                shutil.copyfileobj(buffered, copy)
        yield TableFile(stream.name, ParquetFile(cleanup.enter_context(pa.OSFile(path)), decimal))


@contextlib.contextmanager
def _reporting_faults(name: str, encoding: str) -> Iterator[None]:
    try:
        yield
    except AmbiguousNumberError as error:
        raise ValueError(
            f"{name}: the comma in '{error}' could mark decimals or thousands. "
            "Give the decimal mark with --decimal , or --decimal ."
        ) from None
    except UnicodeError:
        raise ValueError(
            f"{name} is not {encoding} text. Save it as 'CSV UTF-8', or name its encoding, as "
            "in --encoding cp1252 (Excel's CSV on Windows) or --encoding utf-16 (its 'Unicode text')."
        ) from None
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError, OSError) as error:
        raise ValueError(f"{name} cannot be read as a table: {str(error).splitlines()[0]}") from None
