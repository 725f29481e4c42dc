"""What a network that is trained against each encoding gets back of the images."""

import os
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from coprime._files import save_picture
from coprime.lab._images import sample
from coprime_ledger.terms import CUSTODIANS
from coprime_ml.papers import Pixels, neural_cipher, scrambling
from coprime_ml.papers.likeness import psnr, ssim
from coprime_ml.papers.reconstruction import View, reconstruct
from coprime_ml.papers.training import seeded
from coprime_ml.statistics import RING
from coprime_node.crypto import sharing
from coprime_node.crypto.tags import KEY_BYTES
from coprime_node.disk import Location, new_file
from coprime_node.parallel import Progress, silent
from coprime_rns import Ring

LEAK_DECIBELS = 0.5
"""A gain over the mean image of less than this is within the luck of a small test."""
SHOWN, TILE, GAP, CAPTION = 5, 64, 4, 250


@dataclass(frozen=True)
class Recovered:
    encoding: str
    psnr: float
    ssim: float
    leaks: bool


@dataclass(frozen=True)
class Leakage:
    trained_on: int
    tested_on: int
    """Images of other patients."""
    baseline: Recovered
    """The mean of the training images, which takes no view at all."""
    encodings: tuple[Recovered, ...]


def leakage(
    folder: Location, sheet: Location, *, quick: bool = False, progress: Progress = silent
) -> Leakage:
    """Attack each encoding of a folder's images, and draw what comes back in a new PNG file.

    The attacker has pairs of images and views to learn from, and no key.
    """
    path = new_file(sheet, ".png")
    side, most, steps, cipher_steps = (16, 128, 80, 400) if quick else (64, 1250, 800, 3000)
    known, hidden = sample(folder, side, most)

    def scored(name: str, guess: Pixels) -> Recovered:
        decibels = psnr(hidden, guess)
        return Recovered(name, decibels, ssim(hidden, guess), decibels > floor + LEAK_DECIBELS)

    mean = np.broadcast_to(known.mean(axis=0).round().astype(np.uint8), hidden.shape)
    floor = psnr(hidden, mean)
    rows = [(scored("Mean image", mean), np.full((side, side), 255, np.uint8), mean)]
    with seeded(0):
        for name, view in _views(np.concatenate([known, hidden]), cipher_steps):
            guess = reconstruct(view[: len(known)], known, unknown := view[len(known) :], steps)
            seen = unknown[0, ..., 0] // max((int(view[..., 0].max()) + 256) // 256, 1)
            rows.append((scored(name, guess), seen.astype(np.uint8), guess))
            progress(1)
    _draw(hidden, rows, path)
    baseline, *encodings = (row[0] for row in rows)
    return Leakage(len(known), len(hidden), baseline, tuple(encodings))


def _views(images: Pixels, cipher_steps: int) -> Iterator[tuple[str, View]]:
    yield "Bare RNS", Ring(3).encode(images)[..., None]
    yield "Tanaka", scrambling.tanaka(images)[..., None]
    yield "SKK", scrambling.skk(images)[..., None]
    cipher, _ = neural_cipher.train(cipher_steps)
    for name, size in ("one key", neural_cipher.BITS // 8), ("one-time keys", images.size):
        key = np.resize(scrambling.random_bytes(size), images.shape)
        yield f"Neural cipher, {name}", cipher.encrypt(images, key)
    yield "Divided shares, one of four", scrambling.divided_shares(images)[0, ..., None]
    yield (
        "XOR shares, three of four",
        np.bitwise_xor.reduce(scrambling.xor_shares(images)[1:])[..., None],
    )
    yield "Sealed, one custodian", _sealed(images, seats=1)
    # The control: the same attack on the same code must succeed when the missing key is there.
    yield "Sealed, two custodians together", _sealed(images, seats=2)


def _sealed(images: Pixels, seats: int) -> View:
    """Seal the pixels as the product seals rows, and add up the shares that these seats hold.

    Any other share that they hold is a keystream, so the sum is all that bears on the images.
    """
    rows, keys = images.reshape(len(images), -1), [os.urandom(KEY_BYTES) for _ in range(CUSTODIANS)]
    blocks, held = list(sharing.seal(rows, keys)), {}
    for seat in range(seats):
        numbers = sharing.shares_of(seat)
        own = [keys[number] for number in numbers]
        pairs = sharing.shares(seat, own, sharing.padded(len(rows)), rows.shape[1], iter(blocks))
        for number, pieces in zip(numbers, zip(*pairs, strict=True), strict=True):
            held[number] = np.concatenate(pieces, axis=1)[:, : len(rows)]
    residues = RING.total(*held.values()).reshape(-1, *images.shape)
    return np.stack([*(residues & 0xFF), *(residues >> 8)], axis=-1).astype(np.uint16)


def _draw(images: Pixels, rows: list[tuple[Recovered, Pixels, Pixels]], path: Path) -> None:
    step = TILE + GAP
    sheet = Image.new(
        "L", (CAPTION + (SHOWN + 1) * step + 3 * GAP, (len(rows) + 1) * step), "white"
    )
    pen, font, small = ImageDraw.Draw(sheet), ImageFont.load_default(15), ImageFont.load_default(13)

    def row(number: int, title: str, note: str, seen: Pixels | None, guesses: Pixels) -> None:
        top = number * step + GAP // 2
        pen.text((2 * GAP, top + 12), title, "black", font)
        pen.text((2 * GAP, top + 34), note, "dimgray", small)
        for column, pixels in enumerate([seen, *guesses[:SHOWN]]):
            if pixels is not None:
                tile = Image.fromarray(pixels).resize((TILE, TILE), Image.Resampling.NEAREST)
                sheet.paste(tile, (CAPTION + column * step + 2 * GAP * bool(column), top))

    row(0, "The images", "Below, what comes back of them", None, images)
    for number, (result, seen, guesses) in enumerate(rows, 1):
        verdict = "the baseline" if number == 1 else "leaks" if result.leaks else "no gain"
        note = f"{result.psnr:.1f} dB, SSIM {result.ssim:.3f}: {verdict}"
        row(number, result.encoding, note, seen, guesses)
    pen.text((CAPTION + 2, step + 14), "What the\nattacker\nsees:", "dimgray", small)
    save_picture(path, sheet)
