"""What the text in a table's cell means: a number, a category, or nothing."""

import itertools
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

EXACT_INTEGERS = 2**53  # beyond this, two identifiers can round to one float
MISSING_WORDS = ("na", "n/a", "#n/a", "nan", "null", "none", "\\n", "?", "-", ".")

_CURRENCY = r" ?[$€£¥₹]? ?"
_NUMBERS = {
    mark: re.compile(
        rf"{_CURRENCY}([+-]?){_CURRENCY}([1-9][0-9]{{0,2}}(?:[{group} '’][0-9]{{3}})+|[0-9]*)"  # noqa: RUF001
        rf"(?:[{mark}]([0-9]*))?(e[+-]?[0-9]+)?{_CURRENCY}(%?)"
    )
    for mark, group in (".,", ",.")
}


class AmbiguousNumberError(ValueError):
    """A comma could mark either decimals or thousands."""


def fold(text: str) -> str:
    """Remove differences of letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("\u2212", "-").casefold().split())


def fold_name(name: str) -> str:
    """Make `PassengerId`, `passenger_id` and `Passenger ID` alike."""
    return re.sub(r'[ _"-]', "", fold(name))


def to_number(folded: str, decimal: str | None) -> float:
    """Read a number as a spreadsheet may show it, such as `$1,234.50` or `12%`. NaN if it is none."""
    if decimal is None:
        point, comma = to_number(folded, "."), to_number(folded, ",")
        if "," in folded and not math.isnan(point + comma):
            raise AmbiguousNumberError(folded)
        return point
    found = _NUMBERS[decimal].fullmatch(folded)
    if not found or not (found[2] or found[3]):
        return math.nan
    sign, whole, fraction, exponent, percent = found.groups("")
    number = float(f"{sign}{re.sub('[^0-9]', '', whole)}.{fraction}{exponent}") / (100 if percent else 1)
    return number if math.isfinite(number) else math.nan


def decimal_mark(texts: Iterable[str]) -> str | None:
    """The mark that more of these cells can only be read with, if either."""
    votes = 0
    for text in map(fold, texts):
        votes += math.isnan(to_number(text, ",")) - math.isnan(to_number(text, "."))
    return None if votes == 0 else "." if votes > 0 else ","


def _spell(number: float) -> str:
    return repr(number + 0.0).removesuffix(".0")


def _meaning(text: str, decimal: str | None) -> tuple[float, str]:
    """A cell's number, or NaN, and its category."""
    number = to_number(folded := fold(text), decimal)
    return number, _spell(number) if abs(number) < EXACT_INTEGERS else folded


def category_of(text: str) -> str:
    return _meaning(text, ".")[1]


@dataclass
class Cells:
    """Some rows of one column. Cells that are neither empty nor plain numbers are kept as text."""

    row_numbers: np.ndarray  # counting the data rows of the file from 1
    numbers: np.ndarray  # NaN where a cell holds no number
    text_rows: np.ndarray
    codes: np.ndarray  # for each of `text_rows`, its place in `texts`
    texts: list[str]  # as written
    keys: list[str]  # for each of `texts`, its category

    @classmethod
    def interpret(
        cls,
        row_numbers: np.ndarray,
        numbers: np.ndarray | None,
        texts: np.ndarray | None,
        decimal: str | None,
    ) -> "Cells":
        """Read `texts` in the rows where `numbers` is infinite or absent."""
        numbers = np.full(len(row_numbers), np.inf) if numbers is None else numbers
        texts = np.empty(0, object) if texts is None else texts
        text_rows = np.flatnonzero(np.isinf(numbers))
        seen = defaultdict[str, int](itertools.count().__next__)
        texts = texts if len(text_rows) == len(texts) else texts[text_rows]
        codes = np.fromiter(map(seen.__getitem__, texts), np.int32, len(texts))
        meanings = [_meaning(text, decimal) for text in seen]
        numbers[text_rows] = np.array([number for number, _ in meanings])[codes]
        keys = [key for _, key in meanings]
        return cls(row_numbers, numbers, text_rows, codes, list(seen), keys)

    def select(self, kept: np.ndarray) -> "Cells":
        """The rows where `kept` is true."""
        text_kept = kept[self.text_rows]
        text_rows = (np.cumsum(kept) - 1)[self.text_rows[text_kept]]
        used, codes = np.unique(self.codes[text_kept], return_inverse=True)
        texts, keys = ([words[code] for code in used] for words in (self.texts, self.keys))
        return Cells(self.row_numbers[kept], self.numbers[kept], text_rows, codes, texts, keys)

    def words(self, missing: frozenset[str]) -> np.ndarray:
        """The places in `text_rows` of the cells that are neither numbers nor marked as missing."""
        is_word = np.array([key != "" and key not in missing for key in self.keys], bool)
        return np.flatnonzero(is_word[self.codes] & np.isnan(self.numbers[self.text_rows]))

    def categories(self) -> tuple[list[str], np.ndarray]:
        """A list of categories, which may repeat, and each row's place in it. Empty cells are ``""``."""
        plain = np.ones(len(self.numbers), bool)
        plain[self.text_rows] = False
        distinct, inverse = np.unique(self.numbers[plain], return_inverse=True)
        codes = np.empty(len(plain), np.intp)
        codes[self.text_rows], codes[plain] = self.codes, inverse + len(self.keys)
        return self.keys + [
            "" if math.isnan(number) else _spell(number) for number in distinct.tolist()
        ], codes
