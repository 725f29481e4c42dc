"""Prove the claims in hw/formal for every input: `python -m tools.prove [N ...]`."""

import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from tools.programs import ROOT, yosys

SIZES = 2, 3, 4, 5, 8, 11, 16
CLAIMS = "encoders_divide", "decoders_invert", "baselines_divide"


def holds(claim: str, n: int, hardware: Path = ROOT / "hw") -> bool:
    """Yosys makes gates of the claim, and its ABC looks for an input that breaks it.

    A sum of slices has a small decision diagram, so ABC builds that first. A SAT solver alone does
    not finish at n = 5.
    """
    with TemporaryDirectory() as folder:
        gates = Path(folder) / "claim.blif"
        script = (
            "read_verilog -defer rtl/*.v baselines/*.v formal/claims.v; "
            f"hierarchy -top {claim} -chparam N {n}; proc; flatten; memory; "
            "techmap -map formal/unclocked.v; opt_expr -fine; opt_clean; wreduce; aigmap; techmap; "
            f"opt_clean -purge; check -assert; write_blif {gates}"
        )
        subprocess.run([yosys(), "-q", "-p", script], cwd=hardware, check=True)
        search = f"read {gates}; strash -i; collapse; strash; sat"
        verdict = subprocess.check_output([yosys().with_name("yosys-abc"), "-q", search], text=True)
    if "SATISFIABLE" not in verdict:
        raise RuntimeError(f"ABC reached no verdict: {verdict}")
    return "UNSATISFIABLE" in verdict


if __name__ == "__main__":
    for n in map(int, sys.argv[1:] or SIZES):
        for claim in CLAIMS:
            if not holds(claim, n):
                sys.exit(f"n={n}: {claim} is false")
            print(f"n={n}: {claim} is proved", flush=True)
