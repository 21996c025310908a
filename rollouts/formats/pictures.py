"""Frames from PNG and JPEG files."""

import io

import numpy as np
from PIL import Image, UnidentifiedImageError

from rollouts.envs.environments import as_frame, check_frame_size
from rollouts.errors import UsageError


def decode_picture(content: bytes) -> np.ndarray:
    """A file's bytes as a uint8 (H, W, C) frame, without any alpha channel."""
    try:
        with Image.open(io.BytesIO(content), formats=("PNG", "JPEG")) as picture:
            check_frame_size(picture.height, picture.width)
            picture.verify()  # decoding alone overlooks a wrong checksum
        with Image.open(io.BytesIO(content)) as picture:
            mode = {"1": "L", "LA": "L", "P": "RGB", "RGBA": "RGB"}.get(picture.mode)
            return as_frame(np.array(picture.convert(mode) if mode else picture))
    except UnidentifiedImageError:
        raise UsageError("It is no PNG or JPEG picture.") from None
    except (OSError, SyntaxError, ValueError, Image.DecompressionBombError) as error:
        raise UsageError(str(error)) from None
