"""The files that make up a scene, whether they lie in a folder, in an archive or on the network."""

from __future__ import annotations

import io
import shutil
import tarfile
import threading
import weakref
import zipfile
import zlib
from collections.abc import Callable, Collection, Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePath, PurePosixPath
from typing import Any, Literal, NamedTuple

from landcover.errors import InputError
from landcover.io.claims import temporary_folder
from landcover.io.network import Address
from landcover.io.rasters import open_raster, open_remote, unreadable

ARCHIVE_ENDINGS = (".tar", ".tar.gz", ".tgz", ".zip")
MAX_UNPACKED_BYTES = 16 * 2**30
MAX_MEMBERS = 1000


class ProductFile(NamedTuple):
    """What its name says of a file that belongs to a satellite's product."""

    kind: Literal["metadata", "band", "quality", "other"]
    product: str  # the name that the product's files share, in capitals
    product_id: str | None  # the provider's id in that name, which renamed files lack
    band: str | None = None  # such as "red"; None for a band that is never read


@dataclass(frozen=True)
class Source:
    """A file on disk."""

    path: Path

    @property
    def name(self) -> str:
        return self.path.name

    def __str__(self) -> str:
        return str(self.path)

    @property
    def folder(self) -> PurePath:
        """Where it lies, on disk or inside its archive."""
        return self.path.parent

    def open(self) -> AbstractContextManager[Any]:
        return open_raster(self._address(), str(self))

    def head(self, size: int) -> bytes:
        """Up to `size` bytes from the start."""
        return self._bytes(Path(self._address()), 0, size)

    def _address(self) -> Path | str:
        return self.path

    def _bytes(self, path: Path, offset: int, size: int) -> bytes:
        try:
            with path.open("rb") as file:
                file.seek(offset)
                return file.read(size)
        except OSError as error:
            raise InputError(
                f"Cannot read {self}: {error.strerror}. Check the path and its permissions."
            ) from error


class Coding(NamedTuple):
    """What a catalogue says of a file's numbers."""

    scale: float = 1
    offset: float = 0
    nodata: float | None = None


@dataclass(frozen=True)
class Asset(Source):
    """A file on the network, or one that a STAC item describes."""

    address: Address | None  # None for a file at hand
    coding: Coding | None = None

    @classmethod
    def at(cls, place: Path | Address, coding: Coding | None = None) -> Asset:
        if isinstance(place, Path):
            return cls(place, None, coding)
        return cls(Path(str(place)), place, coding)

    @property
    def name(self) -> str:
        return (self.address or self.path).name

    def __str__(self) -> str:
        return str(self.address or self.path)

    @contextmanager
    def open(self) -> Iterator[Any]:
        with open_remote(self.address) if self.address else super().open() as dataset:
            yield _Coded(dataset, self.coding) if self.coding else dataset

    def head(self, size: int) -> bytes:
        return self.address.read(size) if self.address else super().head(size)


class _Coded:
    """A dataset with the tags that it lacks. Floats, and numbers with a scale of their own, may have been converted."""

    def __init__(self, dataset: Any, coding: Coding) -> None:
        self._dataset = dataset
        if all("int" in dtype for dtype in dataset.dtypes) and set(dataset.scales) == {1}:
            self.scales, self.offsets = (
                [coding.scale] * dataset.count,
                [coding.offset] * dataset.count,
            )
        self.nodatavals = [coding.nodata if own is None else own for own in dataset.nodatavals]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._dataset, name)


@dataclass(frozen=True)
class _Part(Source):
    member: str

    @property
    def name(self) -> str:
        return PurePosixPath(self.member).name

    @property
    def folder(self) -> PurePath:
        return PurePosixPath(self.member).parent

    def __str__(self) -> str:
        return f"{self.name} in {self.path}"


@dataclass(frozen=True)
class Variable(_Part):
    """A variable of a netCDF, HDF or Zarr file."""

    address: str
    whole: Source  # kept, since an unpacked copy lasts only as long as its source

    def _address(self) -> str:
        return self.address


@dataclass(frozen=True)
class _Stored(_Part):
    """A member of a plain tar, read in place."""

    offset: int
    size: int

    def head(self, size: int) -> bytes:
        return self._bytes(self.path, self.offset, min(size, self.size))

    def _address(self) -> str:
        return f"/vsisubfile/{self.offset}_{self.size},{self.path}"


@dataclass(frozen=True)
class _Packed(_Part):
    """A member of a zip or a compressed tar, which has no random access and so is read from an unpacked copy."""

    copies: _Copies

    def _address(self) -> Path:
        return self.copies.find(self.member)


class _Copies:
    """Unpacked members in a temporary folder, which goes with the last scene that uses it, or at exit.

    Unpickled, it borrows the same copies while they exist, and otherwise unpacks its own.
    """

    def __init__(self, archive: Path, paths: dict[str, Path]) -> None:
        self._archive, self._paths = archive, paths
        self._lock = threading.Lock()

    def __reduce__(self) -> tuple[Any, ...]:
        return type(self), (self._archive, dict(self._paths))

    def find(self, member: str) -> Path:
        with self._lock:
            if member not in self._paths or not self._paths[member].exists():
                missing = {member} | {
                    name for name, path in self._paths.items() if not path.exists()
                }
                with _open_tar(self._archive) as tar:
                    self.unpack(tar, missing.__contains__)
            return self._paths[member]

    def unpack(self, tar: tarfile.TarFile, wanted: Callable[[str], bool]) -> Collection[str]:
        """Copy the wanted members in one pass, and return the names of all."""
        weakref.finalize(self, (held := ExitStack()).close)
        folder = held.enter_context(temporary_folder())
        names = []
        for number, member in enumerate(_members(tar, self._archive)):
            names.append(member.name)
            if wanted(member.name):
                copy = folder / str(
                    number
                )  # never a name from the archive, which could lead out of the folder
                with copy.open("wb") as file:
                    shutil.copyfileobj(tar.extractfile(member), file, 2**20)  # type: ignore[misc, arg-type]
                self._paths[member.name] = copy
        tar.fileobj.read(2**20)  # the checksum is verified only on reaching the end
        return names


class _ZipCopies(_Copies):
    """Each member is unpacked when first read, under its own name and with its side files, where GDAL seeks them."""

    _folder: Path | None = None

    def find(self, member: str) -> Path:
        with self._lock:
            if member not in self._paths or not self._paths[member].exists():
                if self._folder is None:
                    weakref.finalize(self, (held := ExitStack()).close)
                    self._folder = held.enter_context(temporary_folder())
                stem = "" if member.lower().endswith(".vrt") else member.rpartition(".")[0] + "."
                with _unpacking(self._archive), zipfile.ZipFile(self._archive) as archive:
                    for name in _zip_members(archive, self._archive):
                        is_missing = name not in self._paths or not self._paths[
                            name
                        ].is_relative_to(self._folder)
                        if is_missing and (name == member or name.startswith(stem)):
                            self._paths[name] = Path(
                                archive.extract(name, self._folder)
                            )  # never outside the folder
            return self._paths[member]


def is_archive(path: object) -> bool:
    return (
        isinstance(path, Path) and path.name.lower().endswith(ARCHIVE_ENDINGS) and not path.is_dir()
    )


def list_folder(folder: Path) -> list[Source]:
    try:
        return [
            Source(path)
            for path in sorted(folder.iterdir())
            if path.is_file() and not _is_hidden(path.name)
        ]
    except OSError as error:
        raise InputError(
            f"Cannot list {folder}: {error.strerror}. Check its permissions."
        ) from error


def list_archive(path: Path, needed: Callable[[str], bool]) -> list[Source]:
    """The files in a zip or a tar. From a compressed tar, those whose names are `needed` are unpacked on the way."""
    if path.suffix.lower() == ".zip":
        with _unpacking(path), zipfile.ZipFile(path) as archive:
            unzipped = _ZipCopies(path, {})
            return [_Packed(path, name, unzipped) for name in _zip_members(archive, path)]
    with _open_tar(path) as tar:
        if isinstance(tar.fileobj, io.BufferedReader):
            return [
                _Stored(path, member.name, member.offset_data, member.size)
                for member in _members(tar, path)
            ]
        copies = _Copies(path, {})
        return [_Packed(path, name, copies) for name in copies.unpack(tar, needed)]


@contextmanager
def _open_tar(path: Path) -> Iterator[tarfile.TarFile]:
    with _unpacking(path), tarfile.open(path) as tar:
        yield tar


@contextmanager
def _unpacking(path: Path) -> Iterator[None]:
    try:
        yield
    except (tarfile.TarError, zipfile.BadZipFile, EOFError, zlib.error, OSError) as error:
        if isinstance(error, OSError) and error.errno:
            raise InputError(
                f"Cannot unpack {path}: {error.strerror}. Check its permissions, and the free space in the "
                "temporary folder, which the variable TMPDIR can move."
            ) from error
        raise unreadable(path, str(error).partition("\n")[0].rstrip(":")) from error


def _members(tar: tarfile.TarFile, path: Path) -> Iterator[tarfile.TarInfo]:
    total = 0
    for number, member in enumerate(tar):
        total += member.size
        _check_size(path, number + 1, total)
        if member.isfile() and not _is_hidden(PurePosixPath(member.name).name):
            yield member


def _zip_members(archive: zipfile.ZipFile, path: Path) -> list[str]:
    members = [member for member in archive.infolist() if not member.is_dir()]
    _check_size(path, len(members), sum(member.file_size for member in members))
    methods = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED, zipfile.ZIP_BZIP2, zipfile.ZIP_LZMA)
    if any(member.flag_bits & 1 or member.compress_type not in methods for member in members):
        raise InputError(
            f"{path} has a password or a rare kind of compression. Unpack it, and give the folder."
        )
    return [
        member.filename for member in members if not _is_hidden(PurePosixPath(member.filename).name)
    ]


def _check_size(path: Path, members: int, unpacked_bytes: int) -> None:
    if members > MAX_MEMBERS or unpacked_bytes > MAX_UNPACKED_BYTES:
        raise InputError(
            f"{path} is past the limit for an archive of {MAX_MEMBERS:,} files and "
            f"{MAX_UNPACKED_BYTES // 2**30} GB unpacked. Unpack it, and give one scene's folder."
        )


def _is_hidden(name: str) -> bool:
    return name.startswith(".")  # macOS leaves a ._NAME beside each file on other file systems
