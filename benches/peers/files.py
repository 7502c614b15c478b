"""Time nd4r's files beside NumPy's and Pillow's: files.py STOPWATCH.

STOPWATCH is what `cargo build --release -p nd4r-io --example stopwatch` makes. Needs NumPy, Pillow and
scikit-image, for a photograph. The files go in the temporary folder, which should be on the disk of interest.
"""

import os
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import skimage.data
from numpy.typing import NDArray
from PIL import Image

ROUNDS = 11
PICTURES: dict[str, dict[str, Any]] = {
    "baseline.jpg": {"quality": 90},
    "progressive.jpg": {"quality": 90, "progressive": True},
    "photo.png": {},
    "photo.ppm": {},
}


def save_synced(path: Path, array: NDArray[np.float32]) -> None:
    """Save as durably as nd4r does."""
    with path.open("wb") as file:
        np.save(file, array)
        file.flush()
        os.fsync(file.fileno())


def decode(path: Path) -> None:
    """Read a picture into an array."""
    np.asarray(Image.open(path))


def race(stopwatch: "subprocess.Popen[str]", job: str, path: Path, peer: Callable[[], object]) -> None:
    """The two take turns, so that a busy machine slows both. The first round only warms up."""
    assert stopwatch.stdin and stopwatch.stdout
    ours, theirs = [], []
    for _ in range(1 + ROUNDS):
        print(job, path, file=stopwatch.stdin, flush=True)
        ours.append(float(stopwatch.stdout.readline()) * 1e3)
        start = time.perf_counter()
        peer()
        theirs.append((time.perf_counter() - start) * 1e3)
    own, other = statistics.median(ours[1:]), statistics.median(theirs[1:])
    print(f"{job:4} {path.name:16} nd4r {own:8.3f} ms   peer {other:8.3f} ms   {other / own:.2f}x")


def main() -> None:
    """Print the median time of each job."""
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    with (
        tempfile.TemporaryDirectory() as name,
        subprocess.Popen(
            [sys.argv[1]], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
        ) as stopwatch,
    ):
        folder, array = Path(name), np.random.default_rng(0).random(64_000_000, dtype=np.float32)
        large, small = folder / "256MB.npy", folder / "4kB.npy"
        save_synced(large, array)
        save_synced(small, array[:1000])
        race(stopwatch, "load", large, partial(np.load, large))
        race(stopwatch, "save", large, partial(save_synced, folder / "peer.npy", array))
        for path in (small, large):
            race(stopwatch, "map", path, partial(np.load, path, mmap_mode="r"))
        for file, options in PICTURES.items():
            Image.fromarray(skimage.data.retina()).save(folder / file, **options)
            race(stopwatch, "load", folder / file, partial(decode, folder / file))


if __name__ == "__main__":
    main()
