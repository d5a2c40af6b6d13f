"""What the text in a table's cell means: a number, a category, or nothing."""

import math
import re
import unicodedata
from collections.abc import Iterable

import numpy as np

EXACT_INTEGERS = 2**53  # beyond this, two identifiers can round to one float
MISSING_WORDS = ("na", "n/a", "#n/a", "nan", "null", "none", "\\n", "?", "-", ".")
_DECISIVE_VOTES = 50  # a lead that settles the decimal mark; more would outvote a longer run of odd cells

_CURRENCY = r" ?[$€£¥₹]? ?"
_NUMBERS = {
    mark: re.compile(
        rf"{_CURRENCY}([+-]?){_CURRENCY}([1-9][0-9]{{0,2}}(?:[{group} '’][0-9]{{3}})+|[0-9]*)"  # noqa: RUF001
        rf"(?:[{mark}]([0-9]*))?(e[+-]?[0-9]+)?{_CURRENCY}(%?)"
    )
    for mark, group in (".,", ",.")
}
_SEPARATING = str.maketrans("", "", ' _"-')
SPELLED_NUMBER = re.compile(r"-?[0-9]+(\.[0-9]+)?(e-[0-9]+)?")


class AmbiguousNumberError(ValueError):
    """A comma could mark either decimals or thousands."""


def fold(text: str) -> str:
    """Remove differences of letter case, spacing and Unicode form."""
    return " ".join(unicodedata.normalize("NFKC", text).replace("\u2212", "-").casefold().split())


def fold_name(name: str) -> str:
    """Make `PassengerId`, `passenger_id` and `Passenger ID` alike."""
    return fold(name).translate(_SEPARATING)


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
    for text in (fold(text) for text in texts if "." in text or "," in text):
        votes += math.isnan(to_number(text, ",")) - math.isnan(to_number(text, "."))
        if abs(votes) == _DECISIVE_VOTES:
            break
    return None if votes == 0 else "." if votes > 0 else ","


def plain_number(decimal: str | None) -> str:
    """The pattern of a number that needs no closer look."""
    return rf"^ *[+-]?[0-9]+([{decimal or '.'}][0-9]*)?([eE][+-]?[0-9]+)? *$"


def spell(number: float) -> str:
    """The category of a number, or of an empty cell for NaN."""
    return "" if math.isnan(number) else repr(number + 0.0).removesuffix(".0")


def as_number(category: str) -> float:
    """The number that a category stands for, or NaN."""
    return float(category) if SPELLED_NUMBER.fullmatch(category) else math.nan


def meanings(texts: list[str], decimal: str | None) -> tuple[np.ndarray, list[str]]:
    """Each cell's number, or NaN, and its category. The texts must have single spaces, and only within them."""
    joined = "\n".join(texts)  # a column may have a million different words, mostly in ASCII
    keys = joined.lower().split("\n") if texts and joined.isascii() else list(map(fold, texts))
    numbers = np.full(len(keys), np.nan)
    for place in [place for place, key in enumerate(keys) if not key[:1].isalpha()]:
        numbers[place] = number = to_number(keys[place], decimal)
        if abs(number) < EXACT_INTEGERS:
            keys[place] = spell(number)
        elif keys[place] == "-nan":  # as C prints it
            keys[place] = "nan"
    return numbers, keys


def category_of(text: str) -> str:
    return meanings([" ".join(text.split())], ".")[1][0]
