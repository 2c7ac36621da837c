"""Inputs that are decoded or encoded once into a memory-mapped cache, and images' one shape."""

import io
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import partial
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps, UnidentifiedImageError

from holdfair.core.disk import MOST_UNCACHED, Piece, held_rows, open_rows, per_row, write_rows
from holdfair.core.errors import HoldfairError
from holdfair.core.files import atomic, cache_folder, made_once
from holdfair.core.fingerprint import fingerprint, row_digest
from holdfair.core.formats import VERSIONS
from holdfair.core.progress import log, progress
from holdfair.io.rows import Picture, Pictures

Digests = NDArray[np.uint64]
MAX_PIXELS = 80_000_000
_FORMATS = ("JPEG", "PNG", "WEBP", "BMP", "GIF", "TIFF", "PPM")  # these need no external decoder
_SURVEYED = 256


def cached_rows(
    kind: str, key: str, rows: int, pieces: Callable[[Digests], Iterator[Piece]]
) -> tuple[Any, Digests]:
    """`pieces` yields the inputs, and fills in the digests as it goes."""
    path = cache_folder(kind) / f"{key}.v{VERSIONS['cache']}.npy"
    digests_path = path.with_suffix(".digests.npy")

    def write(scratch: Path) -> None:
        digests = per_row(0, (rows,), np.uint64)
        write_rows(scratch, rows, pieces(digests))
        with atomic(digests_path) as digests_scratch:
            np.save(digests_scratch, digests)

    made_once(path, write, beside=[digests_path])
    return open_rows(path), np.asarray(open_rows(digests_path))


@dataclass(frozen=True)
class ImageShape:
    side: int
    channels: int


def choose_shape(pictures: Pictures, side: int | None, largest_side: int) -> ImageShape:
    """Keep the images' usual size up to `largest_side`, and one channel if they are grey."""
    sides, grey = [], True
    for picture in islice(pictures.read(), _SURVEYED):
        image = open_picture(picture)
        sides.append(min(image.size))
        grey = grey and _is_grey(image)
    return ImageShape(side or min(int(np.median(sides)), largest_side), 1 if grey else 3)


def decode(
    pictures: Pictures, shape: ImageShape, is_only_scored: bool = False
) -> tuple[NDArray[np.uint8], NDArray[np.uint64]]:
    """Every row's pixels, as (rows, side, side, channels), and a digest of each."""
    if is_only_scored and pictures.count <= MOST_UNCACHED:
        digests = np.zeros(pictures.count, np.uint64)
        return held_rows(pictures.count, _decoded(pictures, shape, digests)), digests
    key = fingerprint(pictures.key, shape.side, shape.channels)
    return cached_rows("pixels", key, pictures.count, partial(_decoded, pictures, shape))


def to_bytes(values: NDArray[np.floating], low: float, high: float) -> NDArray[np.uint8]:
    """Map a declared range onto 0 to 255. The range is never guessed from the values."""
    return np.rint(np.clip((values - low) / (high - low), 0, 1) * 255).astype(np.uint8)


def as_image(pixels: NDArray[np.uint8]) -> Image.Image:
    return Image.fromarray(pixels[..., 0] if pixels.shape[-1] == 1 else pixels)


def contact_sheet(images: NDArray[np.uint8], across: int = 8) -> Image.Image:
    margins = (0, -len(images) % across), (0, 1), (0, 1), (0, 0)
    images = np.pad(images, margins, constant_values=255)
    _, side, _, channels = images.shape
    grid = images.reshape(-1, across, side, side, channels).swapaxes(1, 2)
    return as_image(grid.reshape(-1, across * side, channels)[:-1, :-1])


def _decoded(pictures: Pictures, shape: ImageShape, digests: NDArray[np.uint64]) -> Iterator[Piece]:
    """Yield each image's pixels, and fill in its digest."""
    greyed = 0
    with progress("Decoding", pictures.count, "image") as bar:
        for picture in pictures.read():
            image = open_picture(picture, shape.side)
            image = ImageOps.fit(image, (shape.side, shape.side), Image.Resampling.BICUBIC)
            greyed += shape.channels == 1 and not _is_grey(image)
            content = image.convert("L" if shape.channels == 1 else "RGB").tobytes()
            pixels = np.frombuffer(content, np.uint8)
            yield [picture.row], pixels.reshape(1, shape.side, shape.side, shape.channels)
            digests[picture.row] = row_digest(content)
            bar.update()
    if greyed:
        reason = f"to match the first {_SURVEYED} training images"
        log.warning("%d colour images were read as grey, %s.", greyed, reason)


def open_picture(picture: Picture, side: int | None = None) -> Image.Image:
    """An upright image in mode L or RGB, with any transparency laid over white."""
    if isinstance(picture.content, np.ndarray):
        return Image.fromarray(picture.content)
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            file = Image.open(io.BytesIO(picture.content), formats=_FORMATS)
        if file.width * file.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        if side:
            file.draft(None, (2 * side, 2 * side))  # JPEG can decode straight to a smaller size
        image = ImageOps.exif_transpose(file)
    except Image.DecompressionBombError:
        raise HoldfairError(
            f"The image {picture.name} has more than {MAX_PIXELS:,} pixels. Shrink or remove it."
        ) from None
    except (OSError, SyntaxError, ValueError) as error:
        cause = "its format is unknown" if isinstance(error, UnidentifiedImageError) else error
        raise HoldfairError(
            f"The image {picture.name} is corrupt: {cause}. Replace or remove it."
        ) from None
    # Pillow's own conversion would clip all of these to black or white.
    if image.mode.startswith("I;16") or (image.mode, file.format) == ("I", "PPM"):
        return Image.fromarray(to_bytes(np.asarray(image, np.float32), 0, 65535))
    if image.mode in ("I", "F"):
        raise HoldfairError(
            f"The image {picture.name} has 32-bit pixels, whose range is unknown. "
            "Save it with 8 or 16 bits."
        )
    if image.has_transparency_data:
        white = Image.new("RGBA", image.size, "white")
        image = Image.alpha_composite(white, image.convert("RGBA"))
    return image if image.mode == "L" else image.convert("RGB")


def _is_grey(image: Image.Image) -> bool:
    return image.mode == "L" or len({band.tobytes() for band in image.split()}) == 1
