"""DeepGAN's cipher, key generator and steganography, each trained and measured."""

import io
import os
import time
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import torch
from cryptography.hazmat.primitives.hashes import SHA256
from cryptography.hazmat.primitives.kdf.hkdf import HKDF
from PIL import Image
from threadpoolctl import threadpool_limits

from coprime._files import save_picture
from coprime.lab._images import sample
from coprime_ml.papers import key_generator, neural_cipher, randomness, steganography
from coprime_ml.papers.likeness import psnr
from coprime_ml.papers.neural_cipher import Errors
from coprime_ml.papers.scrambling import random_bytes
from coprime_ml.papers.training import seeded
from coprime_node.disk import Location, new_file

KEYS_PER_SEQUENCE = 256


@dataclass(frozen=True)
class Throughput:
    """Grey images for each CPU second, on one thread."""

    side: int
    encrypted: float
    decrypted: float
    wrong_pixels: float
    """As a fraction, after both."""


@dataclass(frozen=True)
class TrainedCipher:
    curve: tuple[Errors, ...]
    new_eve: float
    """The wrong bits in 16 of a deeper Eve, trained once Alice is fixed."""
    throughput: tuple[Throughput, ...]


@dataclass(frozen=True)
class Randomness:
    sequences: int
    bits: int
    """In each sequence."""
    needed: int
    """A source passes a test if this many of its sequences do."""
    passed: dict[str, dict[str, int]]
    """By source, and then by test."""


@dataclass(frozen=True)
class Hidden:
    images: int
    """Those of the test, whose patients the networks never saw."""
    bits_per_pixel: float
    psnr: float
    bit_error_rate: float
    detected: float
    """A new steganalyst's accuracy, where guessing gives a half."""


def train_cipher(*, curves: Location | None = None, quick: bool = False) -> TrainedCipher:
    """Train Alice, Bob and Eve. `curves` is a new PNG file for a plot of the errors."""
    path, steps = new_file(curves, ".png") if curves else None, 500 if quick else 10_000
    with seeded(0):
        cipher, curve = neural_cipher.train(steps)
        new_eve = neural_cipher.attack(cipher, steps // 10 if quick else steps).eve
    if path:
        _plot(curve, path)
    speeds = (_throughput(cipher, side, 1 if quick else 10) for side in (256, 512))
    return TrainedCipher(tuple(curve), new_eve, tuple(speeds))


def train_key_generator(*, quick: bool = False) -> Randomness:
    """Test the generator's keys, the same mixed with the system's randomness, and the system's."""
    steps, sequences = (30, 4) if quick else (3000, 100)
    with seeded(0):
        generator = key_generator.train(steps)
        made = np.stack([generator.keys(KEYS_PER_SEQUENCE) for _ in range(sequences)])
    mixed = b"".join(_mixed(key.tobytes()) for keys in made for key in keys)
    sources = {"generator": made.tobytes(), "mixed": mixed, "system": os.urandom(made.size)}
    passed = {
        name: randomness.passes(np.unpackbits(np.frombuffer(data, np.uint8)).reshape(sequences, -1))
        for name, data in sources.items()
    }
    return Randomness(sequences, 8 * made[0].size, randomness.passes_needed(sequences), passed)


def train_steganography(folder: Location, *, quick: bool = False) -> Hidden:
    """Learn to hide random bits in a folder's images, and test on its other patients."""
    side, most, steps = (48, 40, 120) if quick else (128, 1000, 4000)
    known, covers = (torch.tensor(part)[:, None].float() for part in sample(folder, side, most))
    with seeded(0):
        hider = steganography.train(known, steps)
        critic = steganography.steganalyst(hider, known, steps // 4)
        bits = steganography.message(covers)
    with torch.no_grad():
        marked = hider.hide(covers, bits)
        wrong = hider.find(marked) * bits <= 0
        caught = torch.cat([critic(covers) <= 0, critic(marked) > 0])
    likeness = psnr(covers.byte().numpy(), marked.byte().numpy())
    rates = (int(marks.sum()) / marks.numel() for marks in (wrong, caught))
    return Hidden(len(covers), 1 / steganography.CELL**2, likeness, *rates)


def _mixed(generated: bytes) -> bytes:
    """As strong as the system's 32 bytes, however poor the generator's are."""
    return HKDF(SHA256(), 32, None, b"coprime/lab-key/1").derive(os.urandom(32) + generated)


def _throughput(cipher: neural_cipher.Cipher, side: int, images: int) -> Throughput:
    plain, keys = random_bytes(2, images, side, side)
    with threadpool_limits(1):
        started = time.process_time()
        sent = [*map(cipher.encrypt, plain, keys)]
        between = time.process_time()
        received = [*map(cipher.decrypt, sent, keys)]
        seconds = between - started, time.process_time() - between
    return Throughput(side, images / seconds[0], images / seconds[1], np.mean(plain != received))


def _plot(curve: list[Errors], path: Path) -> None:
    from matplotlib.figure import Figure

    axes = (figure := Figure((6, 3), layout="constrained")).subplots()
    steps = [errors.step for errors in curve]
    axes.plot(steps, [errors.eve for errors in curve], label="Eve")
    axes.plot(steps, [errors.bob for errors in curve], label="Bob")
    axes.set(xlabel="Training step", ylabel="Wrong bits in 16")
    axes.legend(loc="center right")
    figure.savefig(output := io.BytesIO(), format="png")
    save_picture(path, Image.open(output).convert("RGB").quantize(32))
