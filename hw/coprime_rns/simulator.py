"""The RTL in the loop: arrays go through its streams in Icarus Verilog."""

import subprocess
from dataclasses import dataclass
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from numpy.typing import NDArray

from coprime_rns.ring import Integers, Ring

PACKAGE = Path(__file__).parent
# A wheel has the Verilog inside the package, and a checkout beside it.
RTL = PACKAGE / "rtl" if (PACKAGE / "rtl").is_dir() else PACKAGE.with_name("rtl")


class SimulationFailed(Exception):
    """The simulator did not give one result for each input."""


@dataclass(frozen=True)
class Simulator:
    iverilog: Path
    rtl: Path = RTL

    def encode(self, ring: Ring, values: Integers) -> NDArray[np.uint64]:
        """As `Ring.reduce`, in an encoder as wide as the values' type."""
        return self._play("ENCODER", ring, 8 * values.itemsize, values.reshape(1, -1))

    def decode(self, ring: Ring, words: Integers) -> NDArray[np.uint64]:
        """As `Ring.decode`. The top bit of a result marks an invalid word."""
        return self._play("DECODER", ring, ring.bits, words.reshape(1, -1))

    def seal(self, ring: Ring, values: Integers, masks: NDArray[np.uint64]) -> NDArray[np.uint64]:
        """Encode signed values and subtract `masks`, whose axes are channel, key and value."""
        ring.require_signed(values)
        columns = np.vstack([values.astype(np.uint64).ravel(), masks.reshape(-1, values.size)])
        return self._play("SEAL", ring, ring.bits, columns)

    def _play(self, module: str, ring: Ring, width: int, columns: Integers) -> NDArray[np.uint64]:
        parameters = {"N": ring.n, "WIDTH": width, "COLUMNS": len(columns)}
        options = [f"-Pplayer.{name}={value}" for name, value in parameters.items()]
        options += [f"-D{module}", f"-y{self.rtl}", f"-I{self.rtl}"]
        with TemporaryDirectory() as folder:
            program = Path(folder) / "player"
            _run([self.iverilog, *options, "-o", program, PACKAGE / "player.v"])
            # Through pipes, because rows and keystreams must not reach the disk.
            rows = columns[::-1].T.astype(">u8").tobytes()
            printed = _run([self.iverilog.with_name("vvp"), "-n", program], rows)
        if len(printed) != 16 * columns.shape[1] or set(printed) - set(b"0123456789abcdef"):
            raise SimulationFailed("The RTL did not give a defined result for each input.")
        return np.frombuffer(bytes.fromhex(printed.decode()), ">u8").astype(np.uint64)


def _run(command: list[str | Path], data: bytes = b"") -> bytes:
    done = subprocess.run(command, input=data, capture_output=True)
    if done.returncode:
        reason = done.stderr.decode(errors="replace").strip()[:300]
        raise SimulationFailed(f"{Path(command[0]).name} ended with {done.returncode}: {reason}")
    return done.stdout
