"""The files inside an upload. They are read in memory, so no name in an archive can reach the disk."""

import gzip
import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import PurePosixPath
from typing import IO

from tradetape.errors import BadInput, TooLarge
from tradetape.wire.data import ARCHIVE_SUFFIXES

MAX_EXPANDED_BYTES = 1024**3
MAX_FILES = 200_000
# Binance's exports are zips, which users gather in a folder or another zip.
MAX_DEPTH = 2

_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError, OSError, RuntimeError)
_ZIP = (b"PK\x03\x04", b"PK\x05\x06")
_COMPRESSED = (b"\x1f\x8b", b"\xfd7zXZ", b"BZh")

Member = tuple[str, int, Callable[[], IO[bytes] | None] | None]


def unpack(name: str, upload: bytes) -> dict[str, bytes]:
    """Every file of an upload by its path: the upload itself, or what an archive holds."""
    files: dict[str, bytes] = {}
    total = count = 0

    def add(path: str, content: bytes, depth: int) -> None:
        nonlocal total, count
        if depth:
            files[path] = content
        if depth == MAX_DEPTH or (depth and not path.lower().endswith(ARCHIVE_SUFFIXES)) or not is_archive(content):
            files[path] = content
            return
        for inner, size, opener in _members(path, content):
            total, count = total + size, count + 1
            if total > MAX_EXPANDED_BYTES or count > MAX_FILES:
                limit = f"{MAX_EXPANDED_BYTES // 1024**2} MiB or {MAX_FILES} files"
                raise TooLarge("archive_too_large", f"{name} expands past {limit}; import it in parts.")
            if opener and not _is_hidden(inner) and (member := opener()):
                add(str(PurePosixPath(path).parent / inner) if depth else inner, member.read(size), depth + 1)

    try:
        add(name, upload, 0)
    except (*_DAMAGED, NotImplementedError):
        raise BadInput("bad_archive", f"{name} is or holds a damaged archive; download or pack it again.") from None
    return files


def is_archive(content: bytes) -> bool:
    if content.startswith(_ZIP):
        with zipfile.ZipFile(io.BytesIO(content)) as zipped:
            # A workbook is a zip too.
            return not {"[Content_Types].xml", "mimetype"} & set(zipped.namelist())
    return content.startswith(_COMPRESSED) or content[257:262] == b"ustar"


def _is_hidden(path: str) -> bool:
    name = PurePosixPath(path).name
    return name.startswith((".", "~$")) or "__MACOSX/" in path


def _members(path: str, content: bytes) -> Iterator[Member]:
    if content.startswith(_ZIP):
        with zipfile.ZipFile(io.BytesIO(content)) as zipped:
            for entry in zipped.infolist():
                yield entry.filename, entry.file_size, None if entry.is_dir() else partial(zipped.open, entry)
    elif content.startswith(b"\x1f\x8b") and not tarfile.is_tarfile(io.BytesIO(content)):
        with gzip.open(io.BytesIO(content)) as stream:
            # The size that the file states may lie, so it is counted, and only as far as the limit.
            size = stream.seek(MAX_EXPANDED_BYTES + 1)
        yield PurePosixPath(path).stem, size, lambda: io.BytesIO(gzip.decompress(content))
    else:
        with tarfile.open(fileobj=io.BytesIO(content)) as tar:
            for info in tar:
                yield info.name, info.size, partial(tar.extractfile, info) if info.isfile() else None
