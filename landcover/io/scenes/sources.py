"""The files that make up a scene: in a folder, in an archive or on the network."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass, field
from pathlib import Path, PurePath, PurePosixPath
from typing import Any, Literal, NamedTuple

from landcover.errors import InputError
from landcover.io.archives import Archive, is_hidden
from landcover.io.network import Address
from landcover.io.rasters import open_raster
from landcover.io.remote_rasters import open_remote

ARCHIVE_ENDINGS = (".tar", ".tar.gz", ".tgz", ".zip")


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
        """The folder that holds the file, on disk or inside its archive."""
        return self.path.parent

    def open(self) -> AbstractContextManager[Any]:
        """Open the file as a rasterio dataset."""
        return open_raster(self._gdal_path(), str(self))

    def open_for_pixels(self) -> AbstractContextManager[Any]:
        """Open the file only to read pixels. Looking up a GeoTIFF's CRS is most of opening it."""
        if type(self) is Source and self.path.suffix.lower() in (".tif", ".tiff"):
            return open_raster(self.path, georef_sources="PAM")
        return self.open()

    def head(self, size: int) -> bytes:
        """Read up to `size` bytes from the start of the file."""
        try:
            with self.path.open("rb") as file:
                return file.read(size)
        except OSError as error:
            raise InputError(
                f"Cannot read {self}: {error.strerror}. Check the path and its permissions."
            ) from error

    def _gdal_path(self) -> Path | str:
        return self.path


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
    """A dataset that takes the tags it lacks from a catalogue.

    Floats, and numbers that have a scale of their own, may have been converted already. They keep
    the file's scale and offset.
    """

    def __init__(self, dataset: Any, coding: Coding) -> None:
        self._dataset = dataset
        if all("int" in dtype for dtype in dataset.dtypes) and set(dataset.scales) == {1}:
            self.scales = [coding.scale] * dataset.count
            self.offsets = [coding.offset] * dataset.count
        self.nodatavals = [coding.nodata if tag is None else tag for tag in dataset.nodatavals]

    def __getattr__(self, name: str) -> Any:
        return getattr(self._dataset, name)


@dataclass(frozen=True)
class _Part(Source):
    """A part of the file at `path`."""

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

    @classmethod
    def of(cls, whole: Source, address: str) -> Variable:
        """Return the variable that GDAL lists as the subdataset `address` of a file."""
        return cls(whole.path, address.rpartition(":")[2], address, whole)

    def _gdal_path(self) -> str:
        return self.address


@dataclass(frozen=True)
class _Member(_Part):
    """A file in a zip or a tar."""

    archive: Archive = field(compare=False)

    def head(self, size: int) -> bytes:
        return self.archive.read(self.member, size)

    def _gdal_path(self) -> Path | str:
        return self.archive.gdal_path(self.member)


def is_archive(path: object) -> bool:
    """Tell whether `path` is a file on disk that is named like a zip or a tar."""
    return (
        isinstance(path, Path) and path.name.lower().endswith(ARCHIVE_ENDINGS) and not path.is_dir()
    )


def list_folder(folder: Path) -> list[Source]:
    """List the files directly in `folder`, in the order of their names."""
    try:
        return [
            Source(path)
            for path in sorted(folder.iterdir())
            if path.is_file() and not is_hidden(path.name)
        ]
    except OSError as error:
        raise InputError(
            f"Cannot list {folder}: {error.strerror}. Check its permissions."
        ) from error


def list_archive(path: Path, needed: Callable[[str], bool]) -> list[Source]:
    """List the files in a zip or a tar.

    Listing a compressed tar takes a pass over all of it. The members for whose names `needed` is
    true are unpacked in that same pass.
    """
    archive = Archive(path)
    return [_Member(path, name, archive) for name in archive.list_files(needed)]
