"""The files inside an upload. They are read in memory, so no name in an archive can reach the disk."""

import io
import lzma
import tarfile
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from typing import IO

from tradetape.errors import BadInput, TooLarge

MAX_EXPANDED_BYTES = 1024**3
MAX_FILES = 200_000

_DAMAGED = (tarfile.TarError, zipfile.BadZipFile, lzma.LZMAError, zlib.error, EOFError, OSError, RuntimeError)


def unpack(name: str, upload: bytes) -> dict[str, bytes]:
    """Every regular file of a zip or tar archive, by its path."""
    files, total = {}, 0
    try:
        for count, (path, size, opener) in enumerate(_members(io.BytesIO(upload)), start=1):
            total += size
            if total > MAX_EXPANDED_BYTES or count > MAX_FILES:
                limit = f"{MAX_EXPANDED_BYTES // 1024**2} MiB or {MAX_FILES} files"
                raise TooLarge("archive_too_large", f"{name} expands past {limit}; import it in parts.")
            if opener and (member := opener()):
                files[path] = member.read(size)
    except _DAMAGED:
        message = f"{name} is not a whole tar or zip archive; give StockBench's archive or its storage folder."
        raise BadInput("bad_archive", message) from None
    return files


def _members(upload: io.BytesIO) -> Iterator[tuple[str, int, Callable[[], IO[bytes] | None] | None]]:
    if upload.getvalue().startswith(b"PK"):
        with zipfile.ZipFile(upload) as zipped:
            for entry in zipped.infolist():
                yield entry.filename, entry.file_size, None if entry.is_dir() else partial(zipped.open, entry)
    else:
        with tarfile.open(fileobj=upload) as tar:
            for info in tar:
                yield info.name, info.size, partial(tar.extractfile, info) if info.isfile() else None
