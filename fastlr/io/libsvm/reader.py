"""Read LIBSVM (SVMlight) text into CSR matrices."""

import operator
import warnings
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field

import numpy as np
from scipy.sparse import csr_matrix

from fastlr.io.libsvm.blocks import Block, LineTooLongError, read_blocks
from fastlr.io.libsvm.parser import Parser, Piece, Rows, split
from fastlr.io.streams import Input, Source, is_regular_file, name_of
from fastlr.threads import thread_count
from fastlr.wording import first_few

MAX_INDEX = 1 << 27  # a fit holds several vectors of this length, at 1 GB each; `n_features` lifts it
BLOCK_BYTES_PER_THREAD = 1 << 21  # larger blocks wait less for the slowest thread, and fall out of the cache
CHUNK_BYTES = 1 << 24


def count_labels(labels: np.ndarray) -> Counter[float]:
    distinct, counts = np.unique(labels, return_counts=True)
    return Counter(dict(zip(distinct.tolist(), counts.tolist(), strict=True)))


@dataclass
class LibsvmReader:
    """Reads one file, and notes what the matrices cannot show."""

    source: Source
    n_features: int | None = None  # None: as wide as the highest index needs
    zero_based: bool | None = False  # None: `read` or `survey` sets it by whether index 0 occurs
    n_jobs: int | None = None
    needs_labels: bool = True  # otherwise a line without a label gets NaN
    zero_is_unseen: bool = False  # index 0 in a one-based file is a column to leave out, not an error
    on_progress: Callable[[float | None], object] = lambda share_read: None
    spellings: dict[float, str] | None = None  # if given, it collects how each label is first written
    unseen: set[int] = field(default_factory=set)  # the indices that were left out

    def __post_init__(self) -> None:
        if self.n_features is not None and not 0 <= operator.index(self.n_features) < 2**31:
            raise ValueError(f"n_features must be between 0 and {2**31 - 1:,}, not {self.n_features}.")

    def read(self) -> tuple[csr_matrix, np.ndarray]:
        """The whole file."""
        (rows,) = self._parse(BLOCK_BYTES_PER_THREAD * thread_count(self.n_jobs), whole=True)
        if self.zero_based is None:
            self.zero_based = bool(rows.indices.min(initial=1) == 0)
            rows.indices -= not self.zero_based
        return self._matrix(rows), rows.labels

    def chunks(self, chunk_bytes: int | None = None) -> Iterator[tuple[csr_matrix, np.ndarray]]:
        """The rows in each `chunk_bytes` of text."""
        for rows in self._parse(chunk_bytes or CHUNK_BYTES, whole=False):
            if rows.n_rows:
                yield self._matrix(rows), rows.labels

    def survey(self) -> Counter[float]:
        """Count the labels in bounded memory, and settle `zero_based` and `n_features` as `read` would."""
        counts, lowest, highest = Counter[float](), 1, -1
        for X, labels in self.chunks():
            lowest, highest = int(X.indices.min(initial=lowest)), int(X.indices.max(initial=highest))
            counts.update(count_labels(labels))
        if self.zero_based is None:
            self.zero_based = lowest == 0
            highest -= not self.zero_based
        self.n_features = max(highest + 1, 0)
        return counts

    def warn_of_unseen(self) -> None:
        if self.unseen:
            examples = first_few(map(str, sorted(self.unseen)), 3)
            warnings.warn(
                f"{name_of(self.source)}: ignored {len(self.unseen):,} column(s) outside the "
                f"{self.n_features:,} expected (index {examples}).",
                stacklevel=3,
            )

    @property
    def _base(self) -> int:
        return int(self.zero_based is False)

    def _parse(self, block_bytes: int, whole: bool) -> Iterator[Rows]:
        allowed = 0 if self.zero_is_unseen else self._base, max(MAX_INDEX, int(self.n_features or 0))
        with Input(self.source) as stream:
            parser = Parser(stream.name, self._base, allowed, self.needs_labels, thread_count(self.n_jobs))
            blocks = read_blocks(stream, block_bytes)

            def read_ahead() -> tuple[Block, list[Piece]] | LineTooLongError | None:
                try:
                    return next(((block, split(block)) for block in blocks), None)
                except LineTooLongError as error:  # its line number is known once the lines before are parsed
                    return error

            rows, upcoming = Rows(), read_ahead()
            while upcoming:
                if isinstance(upcoming, LineTooLongError):
                    raise parser.error(upcoming)
                block, pieces = upcoming
                first_row, first_entry = rows.n_rows, rows.n_entries
                room = sum(piece.rows for piece in pieces), sum(piece.entries for piece in pieces)
                rows.reserve(*room, block.share_read if whole else 1.0)
                spell, upcoming = parser.append(block, pieces, rows, meanwhile=read_ahead)
                self._note_spellings(rows.labels[first_row : rows.n_rows], spell)
                self._drop_unseen(rows, first_row, first_entry)
                self.on_progress(block.share_read)
                if not whole or not upcoming:
                    rows.trim()
                    yield rows
                    rows = Rows()

    def _note_spellings(self, labels: np.ndarray, spell: Callable[[int], str]) -> None:
        if self.spellings is not None:
            for label, row in zip(*np.unique(labels, return_index=True), strict=True):
                if label not in self.spellings:
                    self.spellings[float(label)] = spell(row)

    def _drop_unseen(self, rows: Rows, first_row: int, first_entry: int) -> None:
        """Remove the newest rows' entries that lie outside `n_features`."""
        indices, values = (array[first_entry : rows.n_entries] for array in (rows.indices, rows.values))
        unsigned = indices.view(np.uint32)  # puts column -1 outside too
        if self.n_features is None or not len(indices) or unsigned.max() < self.n_features:
            return
        outside = unsigned >= self.n_features
        self.unseen.update((np.unique(indices[outside]) + self._base).tolist())
        lengths = rows.lengths[first_row : rows.n_rows]
        owners = np.searchsorted(np.cumsum(lengths), np.flatnonzero(outside), side="right")
        lengths -= np.bincount(owners, minlength=len(lengths))
        rows.n_entries -= len(owners)
        for array in (indices, values):
            array[: len(array) - len(owners)] = array[~outside]

    def _matrix(self, rows: Rows) -> csr_matrix:
        indptr = np.zeros(rows.n_rows + 1, np.int32 if rows.n_entries < 2**31 else np.int64)
        np.cumsum(rows.lengths, dtype=indptr.dtype, out=indptr[1:])
        width = int(rows.indices.max(initial=-1)) + 1 if self.n_features is None else self.n_features
        X = csr_matrix((rows.values, rows.indices, indptr), shape=(rows.n_rows, width))
        X.has_canonical_format = True
        return X


def check_base(zero_based: bool) -> bool:
    if zero_based not in (True, False):
        raise ValueError("zero_based must be True or False: a guess for each file could shift its columns.")
    return bool(zero_based)


def load_libsvm(
    path: Source, n_features: int | None = None, *, zero_based: bool = False, n_jobs: int | None = None
) -> tuple[csr_matrix, np.ndarray]:
    """Read a LIBSVM file, plain or compressed, into a float64 CSR matrix and its labels.

    Parameters
    ----------
    path : path or binary file
    n_features : int, optional
        The width of the matrix; pass the model's for a test file. Columns beyond it are left out, with a
        warning that counts them. By default, the highest index sets the width.
    zero_based : bool
        Whether the first column has index 0, not 1. It is never guessed, so files cannot disagree.
    n_jobs : int, optional
        Threads; every core by default.
    """
    reader = LibsvmReader(path, n_features, check_base(zero_based), n_jobs)
    X, y = reader.read()
    reader.warn_of_unseen()
    return X, y


def iter_libsvm(
    path: Source,
    n_features: int | None = None,
    *,
    zero_based: bool = False,
    chunk_bytes: int = CHUNK_BYTES,
    n_jobs: int | None = None,
) -> Iterator[tuple[csr_matrix, np.ndarray]]:
    """Yield `(X, y)` for each `chunk_bytes` of a LIBSVM file's text, in bounded memory.

    The other arguments are those of `load_libsvm`. Every chunk has the same width: without `n_features`,
    the file is read once beforehand to find it.
    """
    if operator.index(chunk_bytes) < 1:
        raise ValueError(f"chunk_bytes must be positive, not {chunk_bytes}.")
    reader = LibsvmReader(path, n_features, check_base(zero_based), n_jobs)
    if n_features is None:
        if not is_regular_file(path):
            raise ValueError(f"Pass n_features: {name_of(path)} cannot be read twice to find its width.")
        reader.survey()
    yield from reader.chunks(chunk_bytes)
    reader.warn_of_unseen()
