"""From an image file to upright RGB pixels of 8 bits."""

import functools
import warnings
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from ..._errors import FileError
from ..._files import naming

if TYPE_CHECKING:
    from PIL.Image import Image

SUFFIXES = {
    *(".avif", ".bmp", ".gif", ".heic", ".heif", ".hif", ".jfif", ".jp2", ".jpe", ".jpeg", ".jpg"),
    *(".pbm", ".pgm", ".png", ".pnm", ".ppm", ".tga", ".tif", ".tiff", ".webp"),
}

_ORIENTATION_TAG = 0x112
_SAMPLE_FORMAT_TAG, _UNSIGNED = 339, (1,)
_BITS_TAG = 258
_PHOTOMETRIC_TAG, _WHITE_IS_ZERO = 262, 0
_LARGEST_SAMPLE_TAGS = 281, 341
_WHITE_16 = 65535
_ADVICE = "save it with 8 bits, or as an .npy file of the model's own inputs"
# By EXIF orientation, what makes an image upright.
_TURNS = {
    2: "FLIP_LEFT_RIGHT",
    3: "ROTATE_180",
    4: "FLIP_TOP_BOTTOM",
    5: "TRANSPOSE",
    6: "ROTATE_270",
    7: "TRANSVERSE",
    8: "ROTATE_90",
}


def read_rgb(path: Path) -> "Image":
    """Raises `FileError` for a file that cannot be read. White shows behind any transparency."""
    from PIL import Image, UnidentifiedImageError

    _teach_pillow_heif()
    # Given a name, Pillow would map the file, and die if that were cut short meanwhile.
    with naming(path), path.open("rb") as file, warnings.catch_warnings(action="ignore"):
        try:
            image: Image.Image = Image.open(file)
            is_cut = _is_cut_to_8_bits(image)
            image.load()
            if is_cut:
                _check_upper_bytes(image)
            turn = _turn(image)
            image = _opaque(_in_8_bits(image))
        except UnidentifiedImageError:
            raise FileError(f"{path} is not an .npy file, an .npz file or an image") from None
        except (OSError, MemoryError):
            raise
        except Exception as error:  # Each decoder has its own.
            raise FileError(f"{path}: cannot read it: {' '.join(str(error).split())}") from None
    return image.transpose(Image.Transpose[turn]) if turn else image


@functools.cache
def _teach_pillow_heif() -> None:
    from pillow_heif import register_heif_opener

    register_heif_opener()


def _turn(image: "Image") -> str | None:
    """Not Pillow's `exif_transpose`, which writes all tags again and fails on any mistyped one."""
    try:
        value = image.getexif().get(_ORIENTATION_TAG, 1)
        return _TURNS.get(value[0] if isinstance(value, bytes | tuple) else int(value))
    except Exception:  # Viewers show an image with damaged EXIF as it is stored.
        return None


def _opaque(image: "Image") -> "Image":
    from PIL import Image

    if image.mode == "LAB":
        raise ValueError("it holds Lab pixels; convert it to RGB")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    return image.convert("RGB")


def _in_8_bits(image: "Image") -> "Image":
    """Pillow would clip deeper pixels, and not scale them."""
    from PIL import Image

    if not image.mode.startswith(("I", "F")):
        return image
    values = np.asarray(image)
    tags = getattr(image, "tag_v2", {})
    if image.mode == "I" and tags.get(_SAMPLE_FORMAT_TAG, _UNSIGNED) == _UNSIGNED:
        values = values.view(np.uint32)  # Pillow has only signed ones.
    is_16_bit = image.mode.startswith("I;16") or (image.mode == "I" and image.format != "TIFF")
    white = _stated_white(image)
    if white is None or not 0 <= values.min() <= values.max() <= white:
        white = _white_level(values, is_16_bit=is_16_bit)
    if white is None:
        raise ValueError(
            f"its pixels run from {values.min():g} to {values.max():g}, which does not tell what "
            f"white is; {_ADVICE}"
        )
    if tags.get(_PHOTOMETRIC_TAG) == _WHITE_IS_ZERO:  # Pillow inverts only shallow images.
        values = white - values
    return Image.fromarray(np.rint(values * (255 / white)).astype(np.uint8))


def _stated_white(image: "Image") -> int | None:
    """A TIFF may say that its pixels have fewer bits than their type. Its largest sample value says
    so only if that is the top of some number of bits, since it may also be the brightest pixel."""
    tags = getattr(image, "tag_v2", {})
    bits = max(tags.get(_BITS_TAG, [16]))
    stated = (np.max(tags[tag]) for tag in _LARGEST_SAMPLE_TAGS if tag in tags)
    whites = {2**count - 1 for count in range(8, bits)}
    return next((int(top) for top in stated if top in whites), 4095 if bits == 12 else None)


def _is_cut_to_8_bits(image: "Image") -> bool:
    """Pillow keeps only the upper byte of 16-bit colours. Ask before the image is loaded."""
    if image.mode.startswith(("I", "F")):
        return False
    if image.format == "PNG":
        return any(";16" in str(tile[3]) for tile in getattr(image, "tile", []))
    return 16 in getattr(image, "tag_v2", {}).get(_BITS_TAG, ())


def _check_upper_bytes(image: "Image") -> None:
    if white := _stated_white(image):
        raise ValueError(f"it holds colours of {white.bit_length()} bits in 16; {_ADVICE}")
    if np.asarray(image)[..., :3].max() < 256 / 16:
        raise ValueError(
            f"its 16-bit colours are all below 4096, which does not tell what white is; {_ADVICE}"
        )


def _white_level(values: NDArray[Any], *, is_16_bit: bool) -> int | None:
    """For a file that does not state its range. It may hold pixels of fewer bits than their type,
    so an image fits a range only if it reaches the upper 15/16 of it."""
    if not values.min() >= 0:
        return None
    top = values.max()
    if is_16_bit:
        return None if 0 < top < _WHITE_16 / 16 else _WHITE_16
    if values.dtype.kind == "f":
        whites = [1, 255, _WHITE_16]
    else:
        whites = [255, _WHITE_16, int(np.iinfo(values.dtype).max)]
    if top <= whites[0]:
        return whites[0]
    return next((white for white in whites if white / 16 <= top <= white), None)
