import json
import random
import shutil
import subprocess
from contextlib import suppress
from functools import partial

import numpy as np
import pytest
from cocotb_tools.check_results import get_results
from cocotb_tools.runner import get_runner
from PIL import Image

from coprime_rns import Ring
from tools.programs import ROOT, require, verilator
from tools.prove import holds
from tools.vectors import VECTORS, record, stimuli

HARDWARE = ROOT / "hw"
ALL = -1


def word_of(n, first, second, third):
    return first % (2**n - 1) << 2 * n + 1 | second % 2**n << n + 1 | third % (2 ** (n + 1) - 1)


def encodings(n, values):
    """Vectors by Python's own division, which the software encoder must match as well."""
    words = [word_of(n, x, x, x) for x in values]
    assert Ring(n).reduce(np.array(values, np.uint64)).tolist() == words
    return [({"x": x}, {"word": (word, ALL)}) for x, word in zip(values, words, strict=True)]


def decodings(n, width, words):
    ring, words = Ring(n), np.array(words)
    valid = (words >> 2 * n + 1 != ring.moduli[0]) & (words & ring.moduli[2] != ring.moduli[2])
    values = ring.decode(words * valid)
    valid &= values < 2**width
    return [
        ({"word": word}, {"x": (x, ALL * good), "invalid": (1 - good, 1)})
        for word, x, good in zip(words.tolist(), values.tolist(), valid.tolist(), strict=True)
    ]


def in_lanes(vectors, lanes, **widths):
    """The same vectors for a stream, `lanes` at a time."""

    def joined(values, name):
        return sum(
            value % 2 ** widths[name] << lane * widths[name] for lane, value in enumerate(values)
        )

    beats = []
    for start in range(0, len(vectors), lanes):
        inputs, outputs = zip(*vectors[start : start + lanes], strict=True)
        (source,) = inputs[0]
        due = {
            "out_invalid" if name == "invalid" else "out_data": [
                joined([each[name][part] for each in outputs], name) for part in (0, 1)
            ]
            for name in outputs[0]
        }
        beats.append(({"in_data": joined([each[source] for each in inputs], source)}, due))
    return beats


@pytest.fixture
def bench(tmp_path):
    """Tell whether a module passes its bench."""

    def passes(module, vectors, hardware=HARDWARE, **parameters):
        require("iverilog", "iverilog")
        job, runner, rtl = tmp_path / "job.json", get_runner("icarus"), hardware / "rtl"
        job.write_text(json.dumps(vectors if isinstance(vectors, dict) else {"": vectors}))
        runner.build(
            sources=sorted(rtl.glob("*.v")),
            includes=[rtl],
            hdl_toplevel=module,
            parameters=parameters,
            build_dir=tmp_path,
            always=True,
        )
        results = tmp_path / "results.xml"
        # The runner exits on a failure only under pytest. The results file always tells.
        with suppress(SystemExit):
            runner.test(
                "tests.hw.benches",
                module,
                testcase="combinational" if module.endswith("coder") else "stream",
                extra_env={"BENCH_JOB": str(job), "COCOTB_REWRITE_ASSERTION_FILES": ""},
                results_xml=str(results),
            )
        ran, failed = get_results(results)
        assert ran == 1
        return not failed

    return passes


@pytest.mark.parametrize("n", [2, 3, 4, 5])
def test_the_cores_are_right_on_every_input(bench, n):
    everything = range(2 ** (3 * n + 1))
    assert bench("rns_encoder", encodings(n, everything), N=n)
    assert bench("rns_decoder", decodings(n, 3 * n + 1, everything), N=n)


@pytest.mark.parametrize("n", [3, 4, 8, 11, 16])
def test_the_streams_are_right_on_every_input_or_on_edges_and_random_values(bench, n):
    width = 3 * n + 1
    lanes = partial(in_lanes, lanes=2, x=width, word=width, invalid=1)
    values = list(range(2**width)) if n < 8 else stimuli(n, width, draws=1000)
    assert bench("rns_encoder_stream", lanes(encodings(n, values)), N=n, LANES=2)
    words = values + [word_of(n, x, x, x) for x in values if n >= 8]
    assert bench("rns_decoder_stream", lanes(decodings(n, width, words)), N=n, LANES=2)


@pytest.mark.parametrize(("n", "width"), [(8, 8), (16, 64)])
def test_the_encoder_takes_other_widths(bench, n, width):
    assert bench("rns_encoder", encodings(n, stimuli(n, width, 1000)), N=n, WIDTH=width)


def through_the_pixel_top(bench, bits, n, lanes, pixels, strays=()):
    packed = partial(in_lanes, lanes=lanes, x=bits, word=3 * n + 1, invalid=1)
    encoded = encodings(n, pixels)
    decoded = decodings(n, bits, [*(outputs["word"][0] for _, outputs in encoded), *strays])
    assert [outputs["x"][0] for _, outputs in decoded[: len(pixels)]] == pixels
    streams = {"encode_": packed(encoded), "decode_": packed(decoded)}
    return bench("rns_pixels", streams, BITS=bits, LANES=lanes)


def test_a_real_image_goes_through_the_encoder_and_the_decoder(bench, real_data):
    image = Image.open(min((real_data / "chest-xray" / "images").rglob("*.*"))).convert("L")
    image.thumbnail((96, 96))
    assert through_the_pixel_top(bench, 8, 3, 8, np.ravel(image).tolist())


def test_the_pixel_top_takes_16_bits_and_flags_words_of_no_pixel(bench):
    assert through_the_pixel_top(bench, 16, 6, 3, stimuli(6, 16, 500), stimuli(6, 19, 500))


@pytest.mark.parametrize(("n", "width", "keys"), [(16, 49, 3), (8, 16, 1)])
def test_the_sealing_step_subtracts_each_channels_masks(bench, n, width, keys):
    draw, edges, vectors = random.Random(0), stimuli(n, 64, draws=100), []
    for value in stimuli(n, width, draws=300):
        pool = draw.choice([edges, [0], [2**64 - 1], edges[-100:]])
        masks = draw.choices(pool, k=3 * keys)
        signed = value - (value >> width - 1 << width)
        due = word_of(n, *(signed - sum(masks[c * keys :][:keys]) for c in range(3)))
        joined = sum(mask << 64 * at for at, mask in enumerate(masks))
        vectors.append(({"in_data": value, "in_masks": joined}, {"out_data": (due, ALL)}))
    assert bench("rns_seal_stream", vectors, N=n, WIDTH=width, KEYS=keys)


@pytest.mark.parametrize("n", [2, 3, 4, 5, 8, 11, 16])
def test_yosys_proves_the_encoders_and_decoders_for_every_input(n):
    assert holds("encoders_divide", n)
    assert holds("decoders_invert", n)


def test_yosys_proves_the_baselines():
    assert holds("baselines_divide", 4)


def planted(folder, file, right, wrong):
    faulty = shutil.copytree(HARDWARE, folder / "hw", ignore=shutil.ignore_patterns("coprime_rns"))
    text = (faulty / "rtl" / file).read_text()
    assert text.count(right) == 1
    (faulty / "rtl" / file).write_text(text.replace(right, wrong))
    return faulty


FAULTS = {
    "dropped end-around carry": ("rns_csa.v", " | end_around", ""),
    "all-ones taken for non-zero": ("rns_cpa.v", "{1'b0, b, 1'b1}", "{1'b0, b, 1'b0}"),
    "swapped slices": ("rns_encoder_path.v", "1'b0}}, x}", "1'b0}}, x[N:0], x[WIDTH-1:N+1]}"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_a_planted_fault_fails_the_bench_and_the_proof(bench, tmp_path, fault):
    faulty = planted(tmp_path, *FAULTS[fault])
    assert not bench("rns_encoder", encodings(8, stimuli(8, 25, draws=0)), faulty, N=8)
    assert not holds("encoders_divide", 3, faulty)


@pytest.mark.parametrize(
    ("right", "wrong"),
    [
        ("if (in_ready) {spare", "{spare"),
        ("rst | out_ready", "(rst & in_ready !== 1'b0) | out_ready"),
    ],
)
def test_a_fault_in_the_handshake_fails_the_bench(bench, tmp_path, right, wrong):
    faulty = planted(tmp_path, "rns_handshake.v", right, wrong)
    vectors = in_lanes(encodings(3, range(1024)), 1, x=10, word=10)
    assert not bench("rns_encoder_stream", vectors, faulty)


@pytest.mark.parametrize(
    "arguments",
    [
        "rtl/rns_encoder.v -GN=2 -GWIDTH=2",
        "rtl/rns_encoder.v -GN=16 -GWIDTH=64",
        "rtl/rns_decoder.v -GN=2",
        "rtl/rns_decoder.v -GN=16 -GWIDTH=32",
        "rtl/rns_pixels.v",
        "rtl/rns_pixels.v -GBITS=16 -GLANES=1",
        "rtl/rns_seal_stream.v",
        "baselines/small_rom_encoder.v -y baselines -GN=8",
        "baselines/modulo_encoder.v -GN=8",
    ],
)
def test_verilator_finds_nothing_to_warn_of(arguments):
    command = [verilator(), "--lint-only", "-Wall", "-y", "rtl", *arguments.split()]
    done = subprocess.run(command, cwd=HARDWARE, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")


def test_the_committed_vectors_are_what_the_rtl_produces():
    assert json.loads(VECTORS.read_text()) == record()


@pytest.mark.parametrize(
    ("module", "parameters"),
    [
        ("rns_encoder", {"N": 8, "WIDTH": 4}),
        ("rns_decoder", {"WIDTH": 11}),
        ("rns_pixels", {"BITS": 16, "N": 5}),
        ("rns_seal_stream", {"N": 64}),
    ],
)
def test_impossible_parameters_stop_elaboration(bench, capfd, module, parameters):
    with pytest.raises(RuntimeError):
        bench(module, [], **parameters)
    assert "_needs_" in "".join(capfd.readouterr())
