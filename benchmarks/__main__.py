import argparse
import json
from importlib import import_module
from pathlib import Path

from loky import ProcessPoolExecutor

from benchmarks.harness import Skipped

BESIDE_PEERS = "archive archive-kubo blind deid features rns round small-files study"
ALONE = "audit breadth card costs networks private twins"
NAMES = f"{BESIDE_PEERS} {ALONE}".split()


def measure(name):
    try:
        return import_module(f"benchmarks.{name.replace('-', '_')}").run()
    except Skipped as reason:
        return {"skipped": str(reason)}


parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("--only", choices=NAMES)
parser.add_argument("--json", type=Path)
arguments = parser.parse_args()

results = {}
for name in [arguments.only] if arguments.only else NAMES:
    # Linux counts a parent's memory in its children's peak, so each job gets a fresh process.
    with ProcessPoolExecutor(1) as pool:
        results[name] = pool.submit(measure, name).result()
    print(name, json.dumps(results[name], indent=2), flush=True)
    if arguments.json:
        arguments.json.write_text(json.dumps(results, indent=2) + "\n")
