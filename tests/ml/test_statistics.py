import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from coprime_ml.rows import SCALE
from coprime_ml.statistics import RING, Layout, Statistics, custodian_term, require_capacity
from coprime_node.crypto import sharing
from coprime_node.crypto.cipher import new_key


def blind(layout, *owners):
    """Seal each owner's rows under fresh keys, and open what the three custodians compute."""
    sealed = []
    for rows in owners:
        keys = [new_key() for _ in range(3)]
        sealed.append((keys, sharing.padded(len(rows)), list(sharing.seal(rows, keys))))

    def shares(seat):
        for keys, count, blocks in sealed:
            held = [keys[share] for share in sharing.shares_of(seat)]
            yield from sharing.shares(seat, held, count, layout.width, iter(blocks))

    return Statistics.open(
        layout, (custodian_term(layout, seat, shares(seat)) for seat in range(3))
    )


def in_the_clear(layout, *owners):
    """The same entries from integer arithmetic, listed one by one."""
    pooled = np.concatenate(owners).astype(np.int64)
    gram, d = pooled.T @ pooled, layout.dimension
    labels = range(d, layout.width)
    entries = [gram[k, k] for k in labels] + [gram[k, j] for k in labels for j in range(d)]
    if layout.moments:
        entries += [gram[i, j] for i in range(d) for j in range(i, d)]
    return Statistics(layout, np.array(entries))


def largest_value(rows):
    return math.isqrt(RING.capacity // (2 * rows))


@given(
    layout=st.builds(Layout, st.integers(1, 40), st.integers(1, 5), st.booleans()),
    counts=st.lists(st.integers(1, 300), min_size=1, max_size=3),
    values=st.sampled_from(["small", "any", "edges", "all highest", "opposed"]),
    seed=st.integers(0, 2**32),
)
def test_statistics_on_shares_equal_the_plaintext_bit_for_bit(layout, counts, values, seed):
    random, bound = np.random.default_rng(seed), largest_value(sum(counts))
    draw = {
        "small": lambda shape: random.integers(-SCALE, SCALE + 1, shape),
        "any": lambda shape: random.integers(-bound, bound + 1, shape),
        "edges": lambda shape: random.choice([-bound, 0, bound], shape),
        "all highest": lambda shape: np.full(shape, bound),
        "opposed": lambda shape: np.full(shape, bound) * (-1) ** np.arange(shape[1]),
    }[values]
    owners = [draw((count, layout.width)) for count in counts]
    require_capacity(sum(counts), bound=bound)
    assert blind(layout, *owners) == in_the_clear(layout, *owners)


@pytest.mark.parametrize("moments", [True, False])
def test_they_stay_exact_over_as_many_rows_as_the_ring_takes(moments):
    # Unreduced, sums over this many rows would pass 2^53 and lose their low bits.
    layout, most = Layout(1, 1, moments), RING.capacity // (2 * SCALE**2)
    rows = np.tile(np.array([SCALE, -SCALE], np.int16), (most, 1))
    require_capacity(most)
    assert blind(layout, rows) == in_the_clear(layout, rows)


def test_what_would_wrap_around_is_refused():
    layout, rows = Layout(1, 1, True), np.full((10, 2), largest_value(10) + 1)
    assert blind(layout, rows) != in_the_clear(layout, rows)
    with pytest.raises(OverflowError):
        require_capacity(10, bound=largest_value(10) + 1)
    with pytest.raises(OverflowError, match="room for"):
        require_capacity(RING.capacity // (2 * SCALE**2), noise=1e8)


def test_a_private_layout_weights_its_blocks_and_reads_back_the_same_statistics():
    rows = np.random.default_rng(0).integers(-SCALE, SCALE, (50, 9))
    weighted, plain = blind(Layout(6, 3, True, True), rows), in_the_clear(Layout(6, 3, True), rows)
    assert not np.array_equal(weighted.entries, plain.entries)
    for block in "counts", "sums", "moments":
        assert np.array_equal(getattr(weighted, block), getattr(plain, block))


def test_wide_rows_span_many_blocks():
    layout = Layout(512, 2, True)
    rows = np.random.default_rng(0).integers(-SCALE, SCALE, (700, layout.width))
    assert blind(layout, rows) == in_the_clear(layout, rows)
