"""The contact sheet that a steward reviews."""

import io
import math
from collections.abc import Sequence
from pathlib import Path

from PIL import Image, ImageDraw, ImageFont, ImageOps

from coprime_ledger.errors import BadInput
from coprime_node.disk import write_atomically
from coprime_node.intake.images import frames

PER_PAGE = 25
WIDTH, GAP, CAPTION = 2000, 10, 24
FRAMES_SHOWN = 16


def tile(data: bytes, caption: str, of: int) -> Image.Image:
    """One file's square, on a page of `of` files. A file alone shows its frames pixel for pixel."""
    try:
        shown = frames(data, FRAMES_SHOWN)
    except BadInput:
        shown, caption = [Image.new("L", (400, 400), "gray")], f"{caption}  no picture"
    else:
        caption += f"  {shown[0].width} x {shown[0].height}" + "  several frames" * (len(shown) > 1)
    if of == 1:
        picture = _grid(shown)
    else:
        side = WIDTH // math.ceil(of**0.5) - GAP
        picture = ImageOps.pad(
            shown[0].convert("RGB"), (side, side), color="dimgray", centering=(0, 0)
        )
    framed = Image.new("RGB", (max(picture.width, 390), picture.height + CAPTION), "white")
    framed.paste(picture)
    ImageDraw.Draw(framed).text(
        (2, picture.height + 3), caption, "black", ImageFont.load_default(15)
    )
    return framed


def save(path: Path, tiles: Sequence[Image.Image]) -> None:
    _grid(tiles).save(output := io.BytesIO(), "PNG")
    write_atomically(path, output.getvalue())


def _grid(pictures: Sequence[Image.Image]) -> Image.Image:
    across = math.ceil(len(pictures) ** 0.5)
    down = math.ceil(len(pictures) / across)
    width, height = (GAP + max(sides) for sides in zip(*(p.size for p in pictures), strict=True))
    grid = Image.new("RGB", (across * width - GAP, down * height - GAP), "white")
    for number, picture in enumerate(pictures):
        row, column = divmod(number, across)
        grid.paste(picture, (column * width, row * height))
    return grid
