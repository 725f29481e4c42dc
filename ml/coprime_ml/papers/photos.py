"""What a camera or a scanner does to a picture, simulated, for training and measuring decoders."""

import io

import cv2
import numpy as np
from numpy.random import Generator
from PIL import Image


def tilted(picture: Image.Image, random: Generator, degrees: float, skew: float) -> Image.Image:
    """Turn by up to `degrees`, and move each corner by up to `skew` of the picture's size."""
    size = np.array(picture.size)
    corners = np.array([(0, 0), (1, 0), (1, 1), (0, 1)]) * size
    angle = np.radians(random.uniform(-degrees, degrees))
    turn = np.array([(np.cos(angle), np.sin(angle)), (-np.sin(angle), np.cos(angle))])
    moved = (corners + random.uniform(-skew, skew, (4, 2)) * size) @ turn
    moved -= moved.min(axis=0)
    matrix = cv2.getPerspectiveTransform(corners.astype(np.float32), moved.astype(np.float32))
    width, height = map(int, moved.max(axis=0))
    pixels = cv2.warpPerspective(np.asarray(picture), matrix, (width, height), borderValue=[255])
    return Image.fromarray(pixels)


def scaled(picture: Image.Image, factor: float) -> Image.Image:
    size = round(picture.width * factor), round(picture.height * factor)
    return picture.resize(size, Image.Resampling.BILINEAR)


def blurred(picture: Image.Image, sigma: float) -> Image.Image:
    return Image.fromarray(cv2.GaussianBlur(np.asarray(picture), (0, 0), sigma))


def noisy(picture: Image.Image, random: Generator, sigma: float) -> Image.Image:
    noise = sigma * random.standard_normal(picture.size[::-1], np.float32)
    return Image.fromarray((np.asarray(picture) + noise).clip(0, 255).astype(np.uint8))


def compressed(picture: Image.Image, quality: int, kind: str = "JPEG") -> Image.Image:
    picture.save(file := io.BytesIO(), kind, quality=quality)
    return Image.open(file).convert("L")


def photographed(picture: Image.Image, random: Generator) -> Image.Image:
    """Rotation, perspective, blur, scaling, lost contrast, noise and JPEG, all at once."""
    picture = blurred(tilted(picture, random, 10, 0.06), random.uniform(0.5, 4))
    picture = scaled(picture, random.uniform(0.35, 1))
    black, white = random.uniform(0, 70), random.uniform(170, 255)
    picture = picture.point(lambda grey: black + grey * (white - black) / 255)
    return compressed(noisy(picture, random, random.uniform(0, 20)), int(random.integers(25, 96)))
