"""Hardware in the loop: checking the software against the simulated RTL, and sealing in it."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

import numpy as np

from coprime_ledger.errors import Refused
from coprime_ml.statistics import RING
from coprime_node.crypto import masks, sharing
from coprime_node.service import programs
from coprime_rns import CHANNELS, EncoderMismatch, Integers, Residues
from coprime_rns.selftest import compare
from coprime_rns.simulator import SimulationFailed, Simulator

# The simulator seals some ten thousand values a second.
MAX_VALUES = 1 << 20


def simulator() -> Simulator:
    return Simulator(programs.from_conda("iverilog", "iverilog"))


def check_rtl() -> int:
    """Return the number of values on which the RTL and the software agree, which is all."""
    with _simulating():
        return compare(simulator())


def encoder(setting: str, rows: int, width: int) -> sharing.Encoder:
    """The encoder that node.json names, if it can take this many rows."""
    if setting == "software":
        return sharing.in_software
    if (values := sharing.padded(rows) * width) > MAX_VALUES:
        raise Refused(
            f"The simulated RTL seals up to {MAX_VALUES:,} values, and this dataset has "
            f"{values:,} or more.",
            hint='Set "encoder" to "software" in node.json.',
        )
    return in_simulation


def in_simulation(block: Integers, keys: Sequence[bytes], number: int) -> Residues:
    """The twin of `sharing.in_software`. Only AES runs outside the RTL."""
    zeros = bytes(8 * block.size)
    streams = b"".join(
        masks.keystream(key, channel, number).update(zeros)
        for channel in range(CHANNELS)
        for key in keys
    )
    with _simulating():
        words = simulator().seal(RING, block, np.frombuffer(streams, "<u8"))
    return RING.split(words.reshape(block.shape))


@contextmanager
def _simulating() -> Iterator[None]:
    try:
        yield
    except (EncoderMismatch, SimulationFailed) as error:
        raise Refused(str(error), hint="Reinstall Coprime and Icarus Verilog.") from error
