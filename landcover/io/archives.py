"""Reading the files in a zip or a tar.

GDAL reads a plain tar in place. Compressed members are read from unpacked copies, since they have
no random access: through /vsizip/ a scene was read four times as slowly.
"""

from __future__ import annotations

import io
import re
import shutil
import tarfile
import threading
import zipfile
import zlib
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, contextmanager
from functools import cached_property, partial
from pathlib import Path, PurePosixPath
from typing import Any, NamedTuple

from landcover.errors import InputError
from landcover.io.claims import KeptFolder
from landcover.io.rasters import unreadable

MAX_UNPACKED_BYTES = 16 * 2**30
MAX_MEMBERS = 1000

_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)


class _Entry(NamedTuple):
    name: str
    open: Callable[[], Any]
    is_in_compressed_tar: bool = False
    is_readable_in_place: bool = False


class Archive:
    """A zip or a tar, with the copies that were unpacked from it.

    The copies are removed with this object, or at exit. An unpickled archive borrows the same
    copies while they exist, and otherwise unpacks its own.
    """

    def __init__(
        self, path: Path, copies: dict[str, Path] | None = None, is_read_in_place: bool = False
    ) -> None:
        self.path = path
        self._copies = copies or {}
        self._is_read_in_place = is_read_in_place
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return Archive, (self.path, dict(self._copies), self._is_read_in_place)

    def list_files(self, needed: Callable[[str], bool]) -> list[str]:
        """List the members' names. From a compressed tar, unpack the `needed` ones on the way."""
        names = []
        self._is_read_in_place = True
        with self._entries() as entries:
            for entry in entries:
                names.append(entry.name)
                self._is_read_in_place &= entry.is_readable_in_place
                if entry.is_in_compressed_tar and needed(_main_file(entry.name)):
                    self._unpack(entry)
        return names

    def gdal_path(self, name: str) -> Path | str:
        """Give the path at which GDAL finds a member, and its side files beside it."""
        if self._is_read_in_place:
            return f"/vsitar/{self.path}/{PurePosixPath(name)}"
        return self._copy_of(name)

    def read(self, name: str, size: int) -> bytes:
        """Read up to `size` bytes from the start of a member."""
        if not self._is_read_in_place:
            with self._copy_of(name).open("rb") as file:
                return file.read(size)
        with self._entries() as entries:
            return next(entry for entry in entries if entry.name == name).open().read(size)

    def _copy_of(self, name: str) -> Path:
        with self._lock:
            if name not in self._copies or not self._copies[name].exists():
                lost = {other for other, copy in self._copies.items() if not copy.exists()}
                with self._entries() as entries:
                    for entry in entries:
                        if entry.name in lost or _is_read_with(entry.name, name):
                            self._unpack(entry)
            return self._copies[name]

    def _unpack(self, entry: _Entry) -> None:
        # Without these characters, and without "..", no name leads out of the folder.
        parts = re.sub(r'[\\:*?"<>|]', "_", entry.name).split("/")
        copy = self._folder.path.joinpath("files", *(part for part in parts if part.strip(". ")))
        if self._copies.get(entry.name) == copy and copy.exists():
            return
        copy.parent.mkdir(parents=True, exist_ok=True)
        with entry.open() as member, copy.open("wb") as file:
            shutil.copyfileobj(member, file, 2**20)
        self._copies[entry.name] = copy

    @cached_property
    def _folder(self) -> KeptFolder:
        return KeptFolder()

    @contextmanager
    def _entries(self) -> Iterator[Iterator[_Entry]]:
        """Go through the visible files in the archive, and report any failure as an InputError."""
        read_entries = _zip_entries if self.path.suffix.lower() == ".zip" else _tar_entries
        try:
            with closing(read_entries(self.path)) as entries:
                yield (entry for entry in entries if not is_hidden(PurePosixPath(entry.name).name))
        except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, OSError) as error:
            if isinstance(error, OSError) and error.errno:
                raise InputError(
                    f"Cannot unpack {self.path}: {error.strerror}. Check its permissions, and the "
                    "free space in the temporary folder, which the variable TMPDIR can move."
                ) from error
            raise unreadable(self.path, str(error).partition("\n")[0].rstrip(":")) from error


def _tar_entries(path: Path) -> Generator[_Entry]:
    with tarfile.open(path) as tar:
        is_compressed = not isinstance(tar.fileobj, io.BufferedReader)
        is_plain_tar = not is_compressed and path.suffix.lower() == ".tar"
        unpacked_bytes = 0
        for count, member in enumerate(tar, start=1):
            unpacked_bytes += member.size
            _check_size(path, count, unpacked_bytes)
            # GDAL does not read the PAX header, which holds a long or accented name.
            gdal_finds_it = "path" not in member.pax_headers and member.name.isascii()
            if member.isfile():
                yield _Entry(
                    member.name,
                    partial(tar.extractfile, member),
                    is_in_compressed_tar=is_compressed,
                    is_readable_in_place=is_plain_tar and gdal_finds_it,
                )
        tar.fileobj.read(2**20)  # gzip checks its checksum only on reaching the end


def _zip_entries(path: Path) -> Generator[_Entry]:
    with zipfile.ZipFile(path) as archive:
        members = [member for member in archive.infolist() if not member.is_dir()]
        _check_size(path, len(members), sum(member.file_size for member in members))
        for member in members:
            has_password = member.flag_bits & 1
            if has_password or member.compress_type not in _ZIP_METHODS:
                raise InputError(
                    f"{path} has a password or a rare kind of compression. "
                    "Unpack it, and give the folder."
                )
            yield _Entry(member.filename, partial(archive.open, member))


def _check_size(path: Path, members: int, unpacked_bytes: int) -> None:
    if members > MAX_MEMBERS or unpacked_bytes > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{path} is past the limit for an archive of {MAX_MEMBERS:,} files and "
            f"{MAX_UNPACKED_BYTES // 2**30} GB unpacked. Unpack it, and give one scene's folder."
        )


def _main_file(name: str) -> str:
    """Name the raster that a side file describes. Any other file is its own main file."""
    name = re.sub(r"(?i)\.(aux\.xml|msk|ovr)$", "", name)
    return re.sub(r"(?i)\.(tfw|wld|prj)$", ".tif", name)


def _is_read_with(other: str, name: str) -> bool:
    """Tell whether GDAL may need the member `other` when it opens the member `name`."""
    if other == name or name.lower().endswith(".vrt"):
        return True
    return other.startswith(name.rpartition(".")[0] + ".")


def is_hidden(name: str) -> bool:
    """Tell whether a file is hidden, like the ._NAME that macOS leaves beside each file."""
    return name.startswith(".")
