"""Users' labels, names and numbers in a line of text."""

from collections.abc import Iterable
from itertools import islice


def printable(text: object) -> str:
    """Text with its line breaks and terminal control codes spelled out."""
    return "".join(letter if letter.isprintable() else repr(letter)[1:-1] for letter in str(text))


def first_few(texts: Iterable[str], count: int) -> str:
    """At most `count` of the texts, with commas between them and dots for any others."""
    shown = list(islice(texts, count + 1))
    return ", ".join(shown[:count] + ["..."] * (len(shown) > count))
