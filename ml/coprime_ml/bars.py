"""Digits drawn as the heights of bars, and read back by blur, Canny edges and contours.

The bars stand in rows inside a frame, which lets a reader undo a camera's perspective. Each row
begins with a calibration bar, which fixes the scale and says which way is up. It hides nothing.
"""

from collections.abc import Iterator
from itertools import product
from typing import Any

import cv2
import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageDraw

Grey = NDArray[Any]
Points = NDArray[Any]
Boxes = NDArray[np.float64]
"""Left, top, right and bottom, for each bar."""

PLAIN, PERMUTED = "0123456789", "2103459876"
"""The digit that each band of heights stands for."""
# A row has one calibration bar if it is plain, and two if it is permuted.
ENCODINGS = PLAIN, PERMUTED
MAX_DIGITS, PER_ROW, MIN_SLOTS = 100, 20, 12

# Lengths are in bands. The lowest bar has a foot, so that a blurred zero does not vanish.
FOOT, CALIBRATION, BAR, PITCH = 2, 12, 2, 3.5
FRAME, INSET, MARGIN = 1, 2, 3
BAND_PIXELS = 16

SEARCH_SIDES, MAX_FRAMES, MIN_FRAME_SIDE = (700, 1400, 2800), 12, 40
PANEL_LENGTH, MAX_ASPECT = 600, 8


def draw(digits: str, encoding: str = PLAIN) -> Image.Image:
    if not (digits.isascii() and digits.isdigit() and len(digits) <= MAX_DIGITS):
        raise ValueError(f"Give from 1 to {MAX_DIGITS} digits, each from 0 to 9.")
    lead = [CALIBRATION] * (1 + ENCODINGS.index(encoding))
    heights = [FOOT + encoding.index(digit) for digit in digits]
    rows = [lead + heights[at : at + PER_ROW] for at in range(0, len(digits), PER_ROW)]
    edge = MARGIN + FRAME + INSET
    width = 2 * edge + (max(len(rows[0]), MIN_SLOTS) - 1) * PITCH + BAR
    height = 2 * edge + len(rows) * (CALIBRATION + INSET) - INSET
    picture = Image.new("L", (int(width * BAND_PIXELS), height * BAND_PIXELS), "white")

    def fill(colour: str, *sides: float) -> None:
        left, top, right, bottom = (side * BAND_PIXELS for side in sides)
        ImageDraw.Draw(picture).rectangle((left, top, right - 1, bottom - 1), colour)

    for colour, gap in ("black", MARGIN), ("white", MARGIN + FRAME):
        fill(colour, gap, gap, width - gap, height - gap)
    for number, row in enumerate(rows):
        floor = edge + number * (CALIBRATION + INSET) + CALIBRATION
        for slot, tall in enumerate(row):
            fill("black", edge + slot * PITCH, floor - tall, edge + slot * PITCH + BAR, floor)
    return picture


def readings(picture: Image.Image) -> Iterator[str]:
    """Yield the digits of each frame of bars, whichever way up it is. A frame may come again."""
    for panel in panels(picture):
        boxes = _boxes(panel)
        for turned, across, down in product((False, True), (1, -1), (1, -1)):
            corners = boxes.reshape(-1, 2, 2)[..., :: -1 if turned else 1] * (across, down)
            if digits := _digits(np.sort(corners, axis=1).reshape(-1, 4)):
                yield digits


def panels(picture: Image.Image) -> Iterator[Grey]:
    """Yield the inside of everything that might be a frame: square on, and evenly lit."""
    grey = np.asarray(picture.convert("L"))
    for side in SEARCH_SIDES:
        # A small copy has less noise, and a large one shows a frame that is far away.
        scale = min(side / max(grey.shape), 1)
        size = max(round(grey.shape[1] * scale), 1), max(round(grey.shape[0] * scale), 1)
        small = cv2.resize(grey, size, interpolation=cv2.INTER_AREA)
        for corners, hull in _frames(small):
            yield _straightened(small, corners, hull)
        if scale == 1:
            return


def _frames(grey: Grey) -> Iterator[tuple[Points, Points]]:
    """The largest four-sided holes in the ink: their corners, clockwise, and their outlines."""
    ink = _evenly_lit(cv2.GaussianBlur(grey, (0, 0), 1), max(grey.shape) // 12) < 170
    contours, tree = cv2.findContours(ink.view(np.uint8), cv2.RETR_CCOMP, cv2.CHAIN_APPROX_SIMPLE)
    holes = [contour for at, contour in enumerate(contours) if tree[0, at, 3] >= 0]
    for hole in sorted(holes, key=cv2.contourArea, reverse=True)[:MAX_FRAMES]:
        if cv2.contourArea(hole) < MIN_FRAME_SIDE**2 or len(hull := cv2.convexHull(hole)) < 4:
            continue
        corners = np.array(cv2.approxPolyN(hull, 4), np.float32).reshape(-1, 2)
        if len(corners) == 4 and cv2.contourArea(hole) > 0.85 * cv2.contourArea(corners):
            # Those corners are where the sides would meet, which is too far out if they are bowed.
            nearest = np.linalg.norm(hull - corners, axis=2).argmin(axis=0)
            corners = hull[nearest, 0].astype(np.float32)
            x, y = (corners - corners.mean(axis=0)).T
            clockwise = corners[np.argsort(np.arctan2(y, x))]
            yield (
                np.roll(clockwise, -clockwise.sum(axis=1).argmin(), axis=0),
                hull.astype(np.float32),
            )


def _straightened(grey: Grey, corners: Points, hull: Points) -> Grey:
    sides = np.linalg.norm(corners - np.roll(corners, -1, axis=0), axis=1).reshape(2, 2).sum(axis=0)
    width, height = map(int, PANEL_LENGTH * np.maximum(sides / sides.max(), 1 / MAX_ASPECT))
    square = np.array([(0, 0), (width, 0), (width, height), (0, height)], np.float32)
    outline = cv2.perspectiveTransform(hull, cv2.getPerspectiveTransform(corners, square))[:, 0]
    # Sides that are bowed, or corners that blur has rounded, reach beyond the square.
    square = (square - outline.min(axis=0)) / np.ptp(outline, axis=0).clip(1) * square[2]
    panel = cv2.warpPerspective(grey, cv2.getPerspectiveTransform(corners, square), (width, height))
    return _evenly_lit(cv2.GaussianBlur(panel, (0, 0), 2), PANEL_LENGTH // 10)


def _evenly_lit(grey: Grey, reach: int) -> Grey:
    """Divide by the paper's brightness, which is what remains when marks under `reach` close."""
    paper = cv2.morphologyEx(grey, cv2.MORPH_CLOSE, np.ones((reach | 1, reach | 1), np.uint8))
    return cv2.divide(grey, paper, scale=255)


def _boxes(panel: Grey) -> Boxes:
    # The rim holds the frame's own blurred edge.
    rim = PANEL_LENGTH // 75
    inside = panel[rim:-rim, rim:-rim]
    dx, dy = cv2.spatialGradient(inside)
    strong = float(np.percentile(np.hypot(dx[::3, ::3], dy[::3, ::3]), 99.8))
    edges = cv2.Canny(dx, dy, 0.3 * strong, 0.6 * strong, L2gradient=True)
    joined = cv2.dilate(edges, np.ones((3, 3), np.uint8))
    contours, _ = cv2.findContours(joined, cv2.RETR_EXTERNAL, cv2.CHAIN_APPROX_SIMPLE)
    start, size = np.hsplit(np.array([*map(cv2.boundingRect, contours)], float).reshape(-1, 4), 2)
    # What touches the rim is the frame of a sheet that does not lie flat.
    clear = (start > 0) & (start + size < inside.shape[::-1])
    # The dilation and the edge's own pixel add three to each length.
    return np.hstack([start, start + size - 3]).compress((clear & (size - 3 > rim)).all(1), axis=0)


def _digits(boxes: Boxes) -> str:
    """Nothing, unless the boxes stand upright in evenly spaced rows, calibration bars first."""
    if not len(boxes):
        return ""
    boxes = boxes[boxes[:, 3].argsort()]
    tallest = (boxes[:, 3] - boxes[:, 1]).max()
    rows = np.split(boxes, 1 + np.flatnonzero(np.diff(boxes[:, 3]) > tallest / 2))
    read = [_row(row[row[:, 0].argsort()]) for row in rows]
    return "".join(read) if all(read) and {*map(len, read[:-1])} <= {PER_ROW} else ""


def _row(boxes: Boxes) -> str:
    left, top, right, bottom = boxes.T
    if len(boxes) < 2:
        return ""
    band, steps = (bottom[0] - top[0]) / CALIBRATION, np.diff(left + right) / 2
    heights = np.rint((bottom - top) / band).astype(int)
    lead = 1 + int(heights[1] == CALIBRATION)
    bands = heights[lead:] - FOOT
    if (
        np.abs(np.diff(bottom)).max() > 0.75 * band
        or np.ptp(steps) > 0.4 * steps.mean()
        or not 0.5 < steps.mean() / (PITCH * band) < 2
        or not ((bands >= 0) & (bands <= 9)).all()
    ):
        return ""
    return "".join(ENCODINGS[lead - 1][at] for at in bands)
