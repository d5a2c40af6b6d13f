"""Open inputs, compressed or not, and replace outputs in one step."""

import bz2
import contextlib
import gzip
import io
import lzma
import os
import secrets
import shutil
import stat
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import Any, BinaryIO

FilePath = str | os.PathLike[str]
Source = FilePath | BinaryIO


def _only_member(file: BinaryIO) -> Any:
    """The one file in a zip archive. macOS adds a folder of its own to those that it makes."""
    if not file.seekable():
        raise ValueError("a zip archive cannot be read from a pipe")
    archive = zipfile.ZipFile(file)
    names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX/" not in name]
    if "[Content_Types].xml" in names or "mimetype" in names:
        raise ValueError("it is a workbook or document; save it as 'CSV UTF-8'")
    if len(names) != 1:
        raise ValueError(f"the zip archive holds {len(names)} files, not one; unpack it")
    return archive.open(names[0])


_DECOMPRESSORS: dict[bytes, Callable[[Any], Any]] = {
    b"\x1f\x8b": gzip.open,
    b"\xfd7zXZ\x00": lzma.open,
    b"PK\x03\x04": _only_member,
    **{b"BZh%d1AY&SY" % level: bz2.open for level in range(1, 10)},
}
_UNREADABLE = {b"\x28\xb5\x2f\xfd": "Zstandard", b"7z\xbc\xaf": "7-Zip", b"\xd0\xcf\x11\xe0": "Excel's .xls"}


def _decompressed(file: Any) -> Any:
    head = file.peek(16)
    if kind := _UNREADABLE.get(head[:4]):
        raise ValueError(f"{kind} format is not supported; save it as plain text")
    openers = (opener for magic, opener in _DECOMPRESSORS.items() if head.startswith(magic))
    return next(openers, contextlib.nullcontext)(file)


def is_regular_file(source: Source) -> bool:
    """Whether `source` is a path that can be read more than once, unlike a pipe."""
    return isinstance(source, str | os.PathLike) and stat.S_ISREG(os.stat(source).st_mode)


def name_of(source: Source) -> str:
    """What to call `source` in a message."""
    name = source if isinstance(source, str | os.PathLike) else getattr(source, "name", None)
    return os.fspath(name) if isinstance(name, str | os.PathLike) else "the input"


class Input(io.RawIOBase):
    """The decompressed bytes of a path or of a binary file. A file that was passed in is left open."""

    def __init__(self, source: Source) -> None:
        self._cleanup = contextlib.ExitStack()
        self.name = name_of(source)
        self._size = os.path.getsize(source) if is_regular_file(source) else 0  # type: ignore[arg-type]
        self._stored: Any = source
        if isinstance(source, str | os.PathLike):
            self._stored = self._cleanup.enter_context(open(source, "rb"))  # noqa: SIM115
        elif not hasattr(source, "readinto"):
            raise TypeError(f"Expected a path or a file opened in binary mode, not {type(source).__name__}.")
        elif not hasattr(source, "peek"):
            self._stored = io.BufferedReader(self._stored)
            self._cleanup.callback(self._stored.detach)
        try:
            self._plain = self._cleanup.enter_context(_decompressed(self._stored))
        except (
            ValueError,
            zipfile.BadZipFile,
            RuntimeError,
        ) as error:  # the last is for a zip's password or method
            self.close()
            raise ValueError(f"{self.name} cannot be read: {error}.") from None
        self.is_plain_file = bool(self._size) and self._plain is self._stored

    def readable(self) -> bool:
        return True

    def readinto(self, buffer: Any) -> int:
        try:
            return int(self._plain.readinto(buffer))
        except (EOFError, OSError, lzma.LZMAError, zipfile.BadZipFile, zlib.error) as error:
            raise ValueError(f"{self.name} is damaged or cut short: {error}") from None

    def share_read(self) -> float | None:
        """How much of the file has been read, from 0 to 1, or None if its size is unknown."""
        return min(self._stored.tell() / self._size, 1.0) if self._size else None

    def close(self) -> None:
        self._cleanup.close()
        super().close()


@contextlib.contextmanager
def replacing(path: FilePath) -> Iterator[BinaryIO]:
    """Open a file that takes the place of `path` only if the block succeeds.

    A path that cannot be written fails on entry. Links are followed, and a device is written directly.
    """
    exists = os.path.exists(path)
    if os.fspath(path).endswith(os.sep) or (exists and not os.path.isfile(path)):
        with open(path, "wb") as file:
            yield file
        return
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".fastlr-{secrets.token_hex(6)}.tmp")
    try:
        if exists:
            open(path, "ab").close()  # a rename would pass over the file's write protection
        with open(draft, "xb") as file:
            if exists:
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.filename == draft:
            error.filename = os.fspath(path)
        raise
    finally:
        with contextlib.suppress(OSError):
            os.remove(draft)
