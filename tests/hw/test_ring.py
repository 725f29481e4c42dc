import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coprime_rns import Ring


def test_the_papers_example():
    ring = Ring(3)
    assert (ring.moduli, ring.size) == ((7, 8, 15), 840)
    assert ring.encode(np.array([123], np.uint8)).tolist() == [0b100_011_0011]


@pytest.mark.parametrize("n", [2, 3, 5, 20])
def test_mixed_radix_and_the_chinese_remainder_theorem_give_every_value_back(n):
    ring = Ring(n)
    values = np.arange(ring.size - 1, -1, -(ring.size // 100_003 + 1), np.int64)
    words = ring.encode(values)
    assert np.array_equal(ring.decode(words), values)
    assert np.array_equal(ring.combine(ring.split(words)), values)
    assert np.array_equal(ring.join(ring.split(words)), words)


@pytest.mark.parametrize(
    ("n", "dtype"), [(3, np.uint8), (4, np.uint8), (7, np.uint16), (8, np.uint16)]
)
def test_every_pixel_has_the_residues_of_integer_division(n, dtype):
    # Each pair stands on the two sides of a limit in the fast path.
    pixels = np.arange(np.iinfo(dtype).max + 1)
    residues = Ring(n).split(Ring(n).encode(pixels.astype(dtype)))
    assert np.array_equal(residues, [pixels % modulus for modulus in Ring(n).moduli])


@pytest.mark.parametrize("word", [0b111_000_0000, 0b1111, 1 << 10, 0b100_000_0001])
def test_a_word_of_no_8_bit_pixel_is_refused(word):
    with pytest.raises(ValueError, match="do not fit"):
        Ring(3).decode(np.array([*[0] * 100, word, *[0] * 100], np.uint16), np.uint8)


@given(st.sampled_from([3, 11, 16, 20]), st.lists(st.integers(0, 2**64 - 1), min_size=1))
def test_residues_are_those_of_integer_division(n, values):
    ring = Ring(n)
    residues = ring.split(ring.reduce(np.array(values, np.uint64)))
    assert residues.tolist() == [[value % m for value in values] for m in ring.moduli]


@given(st.lists(st.integers(-Ring(16).capacity, Ring(16).capacity)))
def test_signed_values_come_back(values):
    ring = Ring(16)
    values = np.array([-ring.capacity, ring.capacity, *values])
    assert np.array_equal(ring.to_signed(ring.from_signed(values)), values)


def test_a_strided_big_endian_image_encodes_like_any_other():
    image = np.arange(600, dtype=">u2").reshape(20, 30).T
    assert np.array_equal(Ring(3).decode(Ring(3).encode(image)), image)


@pytest.mark.parametrize(
    ("method", "value"),
    [("encode", 840), ("encode", -1), ("from_signed", 420), ("from_signed", -420), ("decode", 15)],
)
def test_values_outside_the_ring_are_refused_and_never_wrapped(method, value):
    with pytest.raises(ValueError, match="do not fit"):
        getattr(Ring(3), method)(np.array([value]))
