"""Running a job beside its peer. Each peer gets an environment of its own under `.tools`."""

import json
import os
import subprocess
import venv
from pathlib import Path
from statistics import median

from tools.programs import TOOLS

PEERS = Path(__file__).with_name("peers")


class Skipped(Exception):
    pass


def real_data(name):
    if "COPRIME_TEST_DATA" not in os.environ:
        raise Skipped("COPRIME_TEST_DATA is not set")
    return Path(os.environ["COPRIME_TEST_DATA"]) / name


def peer_programs(name, *requirements):
    """Return the `bin` folder of a peer's environment, making it the first time."""
    home = TOOLS / "peers" / name
    if not (home / "bin" / "pip").exists():
        venv.create(home, with_pip=True, clear=True)
    subprocess.run(
        [home / "bin" / "pip", "install", "--quiet", *requirements], check=True, capture_output=True
    )
    return home / "bin"


def run_peer(programs, script, *arguments):
    """Run one of `peers/`, which prints its result as JSON on its last line."""
    command = [programs / "python", PEERS / script, *map(str, arguments)]
    return json.loads(subprocess.check_output(command).splitlines()[-1])


def compare(ours, peer, runs=3):
    """Take turns. Each function returns its seconds, and a ratio above one is in our favour."""
    pairs = [(ours(), peer()) for _ in range(runs)]
    ratios = [theirs / mine for mine, theirs in pairs]
    return {
        "ratio": round(median(ratios), 2),
        "spread": [round(min(ratios), 2), round(max(ratios), 2)],
        "seconds": float(f"{median(mine for mine, _ in pairs):.3g}"),
        "peer_seconds": float(f"{median(theirs for _, theirs in pairs):.3g}"),
    }
