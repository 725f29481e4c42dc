"""The demo's picture: an image, its RNS cipher image, and a share of it."""

from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont, ImageOps

from coprime_node.intake.images import render
from coprime_rns import Ring

PANEL, MARGIN, CAPTION = 360, 20, 56
PIXEL_RING = Ring(3)


def draw(path: Path, file: bytes, share: bytes, holder: str) -> None:
    image = render(file).convert("L")
    image.thumbnail((PANEL, PANEL))
    # A cipher pixel has ten bits, and the screen shows the top eight.
    cipher = (PIXEL_RING.encode(np.asarray(image)) >> 2).astype(np.uint8)
    side = min(max(image.size), int(len(share) ** 0.5))
    noise = np.frombuffer(share[-side * side :], np.uint8).reshape(side, side)
    panels = [
        (image, "The image", "Only its hospital can decrypt it."),
        (
            Image.fromarray(cipher),
            "Its RNS cipher image",
            "An encoding with no key. It stays at home.",
        ),
        (
            Image.fromarray(noise),
            f"The share that {holder} holds",
            "AES-256-GCM, then erasure-coded.",
        ),
    ]
    sheet = Image.new("RGB", (3 * PANEL + 4 * MARGIN, PANEL + 2 * MARGIN + CAPTION), "white")
    pen = ImageDraw.Draw(sheet)
    for number, (panel, title, note) in enumerate(panels):
        left, below = MARGIN + number * (PANEL + MARGIN), MARGIN + PANEL
        sheet.paste(ImageOps.pad(panel, (PANEL, PANEL), Image.Resampling.NEAREST), (left, MARGIN))
        pen.text((left, below + 10), title, "black", ImageFont.load_default(20))
        pen.text((left, below + 38), note, "dimgray", ImageFont.load_default(16))
    sheet.save(path, "PNG")
