"""What a LIBSVM line may hold. The kernel leaves every malformed or unusual line to this plain parser."""

import math
import re
import reprlib
from typing import NamedTuple

_NUMBER = re.compile(r"[+-]?([0-9]+(\.[0-9]*)?|\.[0-9]+)([eE][+-]?[0-9]+)?")
# Joined files hold a byte-order mark on any line, and DOS files end with Ctrl-Z.
_IGNORED = "\ufeff\x1a\r\n"


class Row(NamedTuple):
    label: float  # NaN if the line has none
    entries: dict[int, float]


def split_line(line: bytes) -> list[str]:
    """The words of a line, without its comment."""
    return line.partition(b"#")[0].decode(errors="replace").strip(_IGNORED).split()


def parse_line(line: bytes, allowed: tuple[int, int], needs_label: bool) -> Row | None:
    """The row on this line, or None if it is blank. A ValueError gives the cause of a fault."""
    words = split_line(line)
    if not words:
        return None
    if any("\0" in word or "\ufffd" in word for word in words):
        raise ValueError("this is not UTF-8 text; if the file is UTF-16 ('Unicode'), save it as UTF-8")
    if ":" not in words[0]:
        label = _label(words.pop(0), has_entries=any(":" in word for word in words))
    elif needs_label:
        raise ValueError(f"the line starts with {reprlib.repr(words[0])}, not with a label")
    else:
        label = math.nan
    entries: dict[int, float] = {}
    for word in words:
        key, colon, value = word.partition(":")
        if not colon:
            raise ValueError(f"expected index:value, not {reprlib.repr(word)}")
        if key != "qid":
            index = _index(key, allowed)
            if index in entries:
                raise ValueError(f"index {index} appears twice")
            entries[index] = _number(value, f"the value of index {index}")
    return Row(label, entries)


def _label(word: str, has_entries: bool) -> float:
    if not has_entries and re.search("[,;|]", word):
        raise ValueError(
            f"{reprlib.repr(word)} looks like a table (which needs --target) or multi-label data"
        )
    if "," in word:
        raise ValueError(f"{reprlib.repr(word)} lists several labels; multi-label files are not supported")
    return _number(word, "the label")


def _index(word: str, allowed: tuple[int, int]) -> int:
    if not re.fullmatch(r"\+?[0-9]+", word):
        raise ValueError(f"the index {reprlib.repr(word)} is not a whole number, or is negative")
    index = int(word.lstrip("+0")[:20] or "0")
    if index > allowed[1]:
        raise ValueError(f"the index {reprlib.repr(word)} is above the limit of {allowed[1]:,}")
    if index < allowed[0]:
        raise ValueError(
            "found index 0, but LIBSVM columns count from 1; if yours count from 0, pass zero_based=True "
            "(on the command line, --zero-based) for this file and for every file used with it"
        )
    return index


def _number(word: str, role: str) -> float:
    if _NUMBER.fullmatch(word) and math.isfinite(number := float(word)):
        return number
    advice = "; write decimals with a point and separate entries with spaces" if "," in word else ""
    raise ValueError(f"{role}, {reprlib.repr(word)}, is not a finite number{advice}")
