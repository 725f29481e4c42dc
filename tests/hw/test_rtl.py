import json
import shutil

import pytest

from tools.vectors import RTL, VECTORS, record, simulate, stimuli


def expected(n, value):
    return value % (2**n - 1) << 2 * n + 1 | value % 2**n << n + 1 | value % (2 ** (n + 1) - 1)


def test_rtl_and_software_agree_on_every_input_at_n_3():
    assert simulate(3, 10, list(range(1024))) == [expected(3, value) for value in range(1024)]


@pytest.mark.parametrize(("n", "width"), [(8, 25), (8, 8), (16, 49), (16, 64)])
def test_rtl_and_software_agree_on_edges_and_random_values(n, width):
    inputs = stimuli(n, width, draws=5000)
    assert simulate(n, width, inputs) == [expected(n, value) for value in inputs]


def test_the_committed_vectors_are_what_the_rtl_produces():
    assert json.loads(VECTORS.read_text()) == record()


@pytest.mark.parametrize(
    ("file", "right", "wrong"),
    [
        ("rns_csa.v", "majority[K-1]}", "1'b0}"),
        ("rns_cpa.v", "&(a & b)", "1'b0"),
        ("rns_encoder.v", "x[N-1:0]", "x[N:1]"),
    ],
)
def test_the_bench_catches_a_planted_fault(tmp_path, file, right, wrong):
    faulty = shutil.copytree(RTL, tmp_path / "rtl")
    (faulty / file).write_text((RTL / file).read_text().replace(right, wrong))
    with pytest.raises(AssertionError, match="differ"):
        simulate(16, 64, stimuli(16, 64, draws=0), faulty)


def test_impossible_parameters_stop_elaboration(capfd):
    with pytest.raises(RuntimeError):
        simulate(8, 4, [0])
    assert "needs_N_of_2_or_more" in "".join(capfd.readouterr())
