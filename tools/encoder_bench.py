"""The cocotb bench. Inside the simulator, it compares the RTL with the software encoder."""

import json
import os
from pathlib import Path
from typing import Any

import cocotb
import numpy as np
from cocotb.triggers import Timer

from coprime_rns import Ring


@cocotb.test()
async def rtl_matches_software(encoder: Any) -> None:
    job = Path(os.environ["ENCODER_JOB"])
    inputs = json.loads((job / "inputs.json").read_text())
    words = []
    for value in inputs:
        encoder.x.value = value
        await Timer(1, "ns")
        words.append(encoder.word.value.to_unsigned())
    (job / "words.json").write_text(json.dumps(words))

    width, ring = int(encoder.WIDTH.value), Ring(int(encoder.N.value))
    expected = ring.reduce(np.array(inputs, np.min_scalar_type((1 << width) - 1))).tolist()
    for value, word, software in zip(inputs, words, expected, strict=True):
        assert word == software, f"For {value} the RTL gives {word:#x}, the software {software:#x}."
