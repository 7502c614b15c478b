"""Send every kind of file both ways between nd4r and its home library: file_matrix.py ND4R_BINARY.

Needs NumPy, Pillow, SciPy and safetensors.
"""

import io
import itertools
import struct
import subprocess
import sys
import tempfile
import zlib
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any, Literal

import numpy as np
import safetensors.numpy
import scipy.sparse
from numpy.typing import NDArray
from PIL import Image, ImageOps

Array = NDArray[Any]
TYPES = ["b1", "u1", "u2", "u4", "u8", "i1", "i2", "i4", "i8", "f2", "f4", "f8", "c8", "c16"]
SHAPES = [(), (7,), (0, 3), (3, 5), (2, 3, 4), (2, 1, 3, 2, 2)]
ORDERS: list[Literal["C", "F"]] = ["C", "F"]
SIZES = [(1, 1), (17, 33), (48, 30)]
# Decoders of JPEG may round differently.
JPEG_TOLERANCE = 4


class Session:
    """The binary, and a folder for one case's files."""

    def __init__(self, binary: Path, folder: Path) -> None:
        """Keep both."""
        self.binary = binary
        self.folder = folder

    def convert(self, data: bytes, extension: str, *options: str) -> io.BytesIO:
        """The file that `nd4r convert` makes of this one."""
        source, target = self.folder / "source", self.folder / f"target.{extension}"
        source.write_bytes(data)
        command = [str(self.binary), "convert", str(source), str(target), *options]
        done = subprocess.run(command, capture_output=True, text=True, check=False)
        assert done.returncode == 0, done.stderr
        return io.BytesIO(target.read_bytes())

    def read(self, data: bytes, *options: str) -> Array:
        """The array that nd4r sees in this file."""
        return np.asarray(np.load(self.convert(data, "npy", *options)))


def noise(shape: tuple[int, ...], code: str) -> Array:
    """Random bits, NaN payloads among them."""
    count = int(np.prod(shape)) * np.dtype(code).itemsize
    bits = np.random.default_rng(count).integers(0, 2 if code == "b1" else 256, count, dtype=np.uint8)
    return bits.view(code).reshape(shape)


def same(found: Array, expected: Array, tolerance: float = 0) -> None:
    """Require the same type, shape and bits, or else values within the tolerance."""
    assert (found.dtype, found.shape) == (expected.dtype, expected.shape), (
        f"found {found.dtype} {found.shape}"
    )
    if found.tobytes() != expected.tobytes():
        error = np.abs(found.astype(float) - expected).max()
        assert tolerance and error <= tolerance, f"off by {error}"


def npy_bytes(array: Array, version: int = 1) -> bytes:
    """The file that NumPy writes."""
    file = io.BytesIO()
    np.lib.format.write_array(file, array, version=(version, 0))
    return file.getvalue()


def npy(
    nd4r: Session, code: str, mark: str, order: Literal["C", "F"], version: int, shape: tuple[int, ...]
) -> None:
    """Each way goes through the plain form, so that a fault in reading cannot cancel one in writing."""
    plain = noise(shape, code)
    stored = plain.astype(mark + code, order=order)
    same(nd4r.read(npy_bytes(stored, version), "--order", "c"), plain)
    options = ["--order", order, "--npy-version", str(version), *["--big-endian"] * (mark == ">")]
    written = nd4r.convert(npy_bytes(plain), "npy", *options)
    if order == "C" or not stored.flags.c_contiguous:
        assert written.getvalue() == npy_bytes(stored, version), "the bytes are not NumPy's"
    same(np.load(written), stored)


def archive(nd4r: Session, source: str, target: str) -> None:
    """Every type and awkward names survive, and in NPZ so does their order."""
    arrays = {f"layer/{code} é": noise((3, 2), code) for code in reversed(TYPES[:-1])}
    arrays |= {"scalar": noise((), "f4"), "empty": noise((0, 2), "i2")}
    file = io.BytesIO()
    if source == "safetensors":
        file.write(safetensors.numpy.save(arrays))
    else:
        getattr(np, source)(file, **arrays)
    if target == "safetensors":
        found = safetensors.numpy.load(nd4r.convert(file.getvalue(), target).getvalue())
    else:
        found = dict(np.load(nd4r.convert(file.getvalue(), "npz", *["--compress"] * (target != "savez"))))
    assert sorted(found) == sorted(arrays)
    assert "safetensors" in (source, target) or list(found) == list(arrays)
    for name, array in arrays.items():
        same(found[name], array)


def sparse(nd4r: Session, kind: str, code: str) -> None:
    """A matrix in one of SciPy's formats comes out right, dense and sparse."""
    levels = noise((6, 8), "u1")
    dense, file = (levels * (levels < 60)).astype(code), io.BytesIO()
    scipy.sparse.save_npz(file, getattr(scipy.sparse, kind)(dense))
    same(nd4r.read(file.getvalue()), dense)
    same(scipy.sparse.load_npz(nd4r.convert(file.getvalue(), "npz")).toarray(), dense)


def pillows(file: io.BytesIO) -> Array:
    """What Pillow shows, in the form that nd4r gives."""
    picture = ImageOps.exif_transpose(Image.open(file))
    expanded = {"1": "L", "CMYK": "RGB", "P": "RGBA" if "transparency" in picture.info else "RGB"}
    pixels = np.asarray(picture.convert(expanded[picture.mode]) if picture.mode in expanded else picture)
    return np.atleast_3d(pixels.astype(np.uint16) if picture.mode.startswith("I") else pixels)


def photo(size: tuple[int, int], mode: str) -> Image.Image:
    """Noise in one of Pillow's modes."""
    if mode == "I;16":
        return Image.fromarray(noise(size, "u2"))
    channels = 4 if mode.endswith("A") else 3
    return Image.fromarray(noise((*size, channels), "u1")).convert(mode)


def from_pillow(nd4r: Session, kind: str, mode: str, options: dict[str, Any], size: tuple[int, int]) -> None:
    """What Pillow writes is read as Pillow reads it."""
    file, exif = io.BytesIO(), Image.Exif()
    if "orientation" in options:
        exif[0x112] = options["orientation"]
        options = {"exif": exif}
    photo(size, mode).save(file, kind, **options)
    same(nd4r.read(file.getvalue()), pillows(file), JPEG_TOLERANCE if kind == "JPEG" else 0)


def to_pillow(nd4r: Session, extension: str, channels: int, code: str, size: tuple[int, int]) -> None:
    """Pillow reads what nd4r writes."""
    pixels = noise((*size, channels), code)
    found = pillows(nd4r.convert(npy_bytes(np.asfortranarray(pixels)), extension))
    if code == "u2" and channels > 1:
        # Pillow keeps 8 bits of colour, by cutting or by rounding.
        same(found, (pixels >> 8).astype(np.uint8), 1)
    else:
        same(found, pixels * np.uint8(255) if code == "b1" else pixels)


def netpbm(nd4r: Session, kind: int, maximum: int) -> None:
    """Pillow writes neither the plain forms nor an odd maximum."""
    values = np.linspace(0, maximum, 20 * 15).round().astype(">u2" if maximum > 255 else "u1")
    raster = values.tobytes() if kind > 3 else " ".join(map(str, values)).encode()
    header = f"P{kind} # comment\n{5 if kind in (3, 6) else 15} 20\n" + (f"{maximum}\n" if kind > 1 else "")
    same(nd4r.read(header.encode() + raster), pillows(io.BytesIO(header.encode() + raster)))


def interlaced(nd4r: Session, size: tuple[int, int]) -> None:
    """Nor does it interlace."""
    pixels = noise((*size, 3), "u1")
    passes = [
        (0, 8, 0, 8),
        (0, 8, 4, 8),
        (4, 8, 0, 4),
        (0, 4, 2, 4),
        (2, 4, 0, 2),
        (0, 2, 1, 2),
        (1, 2, 0, 1),
    ]
    rows = [b"\0" + row.tobytes() for y, dy, x, dx in passes for row in pixels[y::dy, x::dx] if row.size]
    header = struct.pack(">IIBBBBB", size[1], size[0], 8, 2, 0, 0, 1)
    file = b"\x89PNG\r\n\x1a\n"
    for chunk in [b"IHDR" + header, b"IDAT" + zlib.compress(b"".join(rows)), b"IEND"]:
        file += struct.pack(">I", len(chunk) - 4) + chunk + struct.pack(">I", zlib.crc32(chunk))
    same(nd4r.read(file), pillows(io.BytesIO(file)))


def resized(nd4r: Session, name: str, mode: str, size: tuple[int, int]) -> None:
    """Resizing gives Pillow's levels."""
    picture = photo((41, 67), mode)
    shape = f"{size[0]},{size[1]},{len(picture.getbands())}"
    found = nd4r.read(npy_bytes(np.asarray(picture)), "--preprocess", f"raw,nhwc,{name}", "--shape", shape)
    expected = np.atleast_3d(np.asarray(picture.resize(size[::-1], Image.Resampling[name.upper()])))
    same(found, (expected / (257 if mode == "I;16" else 1)).astype(np.float32), 1e-4)


def cases() -> Iterator[tuple[Callable[..., None], tuple[Any, ...]]]:
    """Each check, with each combination of its arguments."""
    archives = ["savez", "savez_compressed", "safetensors"]
    kinds = [
        f"{layout}_{kind}" for layout in ("csr", "csc", "coo", "dia", "bsr") for kind in ("array", "matrix")
    ]
    jpeg = [{"subsampling": step, "progressive": flag} for step in range(3) for flag in (False, True)]
    turned = [{"orientation": orientation} for orientation in range(1, 9)]
    tables: list[tuple[Callable[..., None], list[Any]]] = [
        (npy, [TYPES, "<>", ORDERS, (1, 2, 3), SHAPES]),
        (archive, [archives, archives]),
        (sparse, [kinds, ["b1", "i4", "f8", "c8"]]),
        (from_pillow, [["PNG"], ["1", "L", "LA", "P", "RGB", "RGBA", "I;16"], [{}], SIZES]),
        (from_pillow, [["PNG"], ["P"], [{"transparency": 0}, {"bits": 4}], SIZES]),
        (from_pillow, [["PPM"], ["1", "L", "RGB", "I;16"], [{}], SIZES]),
        (from_pillow, [["JPEG"], ["L", "RGB", "CMYK"], [*jpeg, {"restart_marker_blocks": 2}], SIZES]),
        (from_pillow, [["JPEG"], ["RGB"], [{"keep_rgb": True}, {"optimize": True, "quality": 100}], SIZES]),
        (from_pillow, [["JPEG", "PNG"], ["RGB"], turned, SIZES[1:2]]),
        (netpbm, [(1,), (1,)]),
        (netpbm, [(2, 3, 5, 6), (1, 10, 100, 254, 255)]),
        (netpbm, [(2, 5), (256, 1023, 65535)]),
        (interlaced, [SIZES]),
        (to_pillow, [["png"], (1, 2, 3, 4), ["u1"], SIZES]),
        (to_pillow, [["png"], (1, 3, 4), ["u2"], SIZES]),
        (to_pillow, [["ppm"], (1, 3), ["u1", "u2"], SIZES]),
        (to_pillow, [["pgm", "pbm"], (1,), ["b1"], SIZES]),
        (resized, [["bilinear", "bicubic", "lanczos"], ["L", "RGB", "I;16"], [*SIZES, (41, 100)]]),
    ]
    for check, columns in tables:
        for arguments in itertools.product(*columns):
            yield check, arguments


def passes(binary: Path, case: tuple[Callable[..., None], tuple[Any, ...]]) -> bool:
    """Run one case in a folder of its own."""
    check, arguments = case
    with tempfile.TemporaryDirectory() as folder:
        try:
            check(Session(binary, Path(folder)), *arguments)
        except (AssertionError, OSError, ValueError) as error:
            print(f"FAILED {check.__name__}{arguments}: {error}")
            return False
    return True


def main() -> None:
    """Run every case."""
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with ThreadPoolExecutor(4) as pool:
        results = list(pool.map(partial(passes, Path(sys.argv[1]).resolve()), cases()))
    print(f"{results.count(True)} passed, {results.count(False)} failed")
    sys.exit(0 if all(results) else 1)


if __name__ == "__main__":
    main()
