"""How often the enrolment card is read, refused and misread, each picture with its own fingerprint.

The decoder's settings were chosen on `photos.photographed`, on cards on a plain page, and on
`curled`. The other distortions changed none of them.
"""

from collections import Counter

import cv2
import numpy as np
from PIL import Image, ImageDraw, ImageFilter, ImageFont, ImageOps
from sklearn.datasets import load_sample_images

from coprime_ml import card
from coprime_ml.papers import photos

# With no failure, 3,000 pictures show 99.9% and 300 show 99%, each with 95% confidence.
CLEAN, DISTORTED = 3000, 300
SCENES = [Image.fromarray(scene).convert("L") for scene in load_sample_images().images]


def motion(picture, random):
    """A shaken camera: a streak of up to a band's length, in any direction."""
    reach, angle = random.uniform(2, 8), random.uniform(0, np.pi)
    step = np.rint(reach * np.array([np.cos(angle), np.sin(angle)])).astype(int)
    kernel = cv2.line(np.zeros((17, 17), np.float32), tuple(8 - step), tuple(8 + step), 1)
    return Image.fromarray(cv2.filter2D(np.asarray(picture), -1, kernel / kernel.sum()))


def shadow(picture, random):
    """A straight shadow that takes away up to 60% of the light."""
    y, x = np.ogrid[: picture.height, : picture.width]
    angle, (cx, cy) = random.uniform(0, 2 * np.pi), random.uniform(0.2, 0.8, 2) * picture.size
    across = ((x - cx) * np.cos(angle) + (y - cy) * np.sin(angle)) / random.uniform(10, 200)
    light = 1 - random.uniform(0.2, 0.6) * across.clip(0, 1)
    return Image.fromarray((np.asarray(picture) * light).astype(np.uint8))


def curled(picture, random):
    """Paper that does not lie flat: it bows by up to a band and a half."""
    y, x = np.indices(picture.size[::-1], np.float32)
    bow = float(random.uniform(-24, 24)) * np.sin(np.pi * x[0] / picture.width)
    return Image.fromarray(cv2.remap(np.asarray(picture), x, y + bow, 1, borderValue=255))


def faxed(picture, random):
    """Grey toner, scanned askew to one bit a pixel, with specks."""
    toner = random.uniform(0, 70)
    small = photos.scaled(photos.tilted(picture, random, 3, 0), random.uniform(0.5, 0.9))
    dots = np.asarray(small.point(lambda grey: max(grey, toner)).convert("1"))
    return Image.fromarray(dots ^ (random.random(dots.shape) < random.uniform(0, 0.03)))


def forwarded(picture, random):
    """Shrunk without smoothing, sharpened, and saved again as a messaging app would."""
    turned = photos.tilted(picture, random, 10, 0.06)
    width = int(random.integers(360, 800))
    small = ImageOps.contain(turned, (width, width), Image.Resampling.NEAREST)
    sharp = small.filter(ImageFilter.UnsharpMask(3, 200))
    return photos.compressed(sharp, int(random.integers(5, 50)), "WEBP")


def on_a_desk(picture, random):
    """On a page with text, any way up, against a photograph, in shadow, with a camera's noise."""
    page = Image.new("L", (1050, 1485), "white")
    words = "\n".join(random.bytes(36).hex(" ", 3) for _ in range(8))
    ImageDraw.Draw(page).text((80, 1150), words, "black", ImageFont.load_default(20))
    page.paste(photos.scaled(picture, random.uniform(0.45, 0.7)), (50, int(random.integers(250))))
    paper = photos.tilted(page.point(lambda grey: 30 + 0.8 * grey), random, 15, 0.08)
    desk = SCENES[random.integers(len(SCENES))].resize((paper.width + 200, paper.height + 200))
    desk.paste(paper, (100, 100), paper.point(lambda grey: 255 * (grey < 255)))
    desk = photos.scaled(desk.rotate(90 * int(random.integers(4)), expand=True), 0.7)
    return photos.compressed(photos.noisy(photos.blurred(shadow(desk, random), 1), random, 6), 70)


def any_angle(picture, random):
    """Turned to any angle, seen from well to one side, and mirrored half the time."""
    turned = photos.tilted(photos.scaled(picture, 0.6), random, 180, 0.12)
    return ImageOps.mirror(turned) if random.integers(2) else turned


def damaged(picture, random):
    """One bar made longer or shorter with a pen or with tape. These should be refused."""
    left = 96 + 56 * int(random.integers(1, 21))
    floor = card.HEADER + 288 + 224 * int(random.integers(3))
    tall = int((np.asarray(picture)[floor - 192 : floor, left + 16] == 0).sum())
    other = random.choice([height for height in range(32, 192, 16) if height != tall])
    picture.paste(255, (left, floor - 192, left + 32, floor))
    picture.paste(0, (left, floor - other, left + 32, floor))
    return photos.photographed(picture, random)


def outcomes(distort, pictures, random):
    counts = Counter(read=0, refused=0, misread=0)
    for _ in range(pictures):
        picture = distort(card.draw(fingerprint := random.bytes(20), "north, hospital"), random)
        try:
            counts["read" if card.read(picture) == fingerprint else "misread"] += 1
        except ValueError:
            counts["refused"] += 1
    return dict(counts)


def run():
    random = np.random.default_rng(2027)
    kinds = photos.photographed, motion, shadow, curled, faxed, forwarded, on_a_desk, any_angle
    return {"clean": outcomes(lambda picture, _: picture, CLEAN, random)} | {
        kind.__name__: outcomes(kind, DISTORTED, random) for kind in (*kinds, damaged)
    }
