import argparse
import json
from importlib import import_module
from pathlib import Path

from benchmarks.harness import Skipped

NAMES = (
    *(
        "archive",
        "archive-kubo",
        "blind",
        "deid",
        "features",
        "rns",
        "round",
        "small-files",
        "study",
    ),
    *("audit", "breadth", "card", "costs", "networks", "private", "twins"),
)
"""Those with a peer come first."""

parser = argparse.ArgumentParser(prog="python -m benchmarks")
parser.add_argument("--only", choices=NAMES)
parser.add_argument("--json", type=Path)
arguments = parser.parse_args()

results = {}
for name in [arguments.only] if arguments.only else NAMES:
    try:
        results[name] = import_module(f"benchmarks.{name.replace('-', '_')}").run()
    except Skipped as reason:
        results[name] = {"skipped": str(reason)}
    print(name, json.dumps(results[name], indent=2), flush=True)
if arguments.json:
    arguments.json.write_text(json.dumps(results, indent=2) + "\n")
