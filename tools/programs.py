"""Fetch the programs that pip does not bring into `.tools`: `python -m tools.programs`."""

import asyncio
import os
import shutil
import subprocess
from pathlib import Path

from rattler import VirtualPackage, install, solve

ROOT = Path(__file__).resolve().parent.parent
TOOLS = ROOT / ".tools"
SOLC_VERSION = "0.8.39"

# py-solc-x expects the native compiler. This wrapper makes the JavaScript build answer like it:
# it prints the version in the same form, and drops notices that would corrupt the JSON.
SOLC_WRAPPER = """#!/bin/sh
solcjs="$(dirname "$0")/node_modules/.bin/solcjs"
if [ "$1" = --version ]; then echo "Version: $("$solcjs" --version)"; exit; fi
"$solcjs" "$@" | grep -v '^>>>'
"""


def require(program: str, package: str) -> None:
    """Put a program on this process's PATH, from conda-forge if the machine lacks it."""
    prefix = TOOLS / package
    if shutil.which(program):
        return
    if not (prefix / "bin" / program).exists():
        asyncio.run(_install(package, prefix))
    os.environ["PATH"] = f"{prefix / 'bin'}{os.pathsep}{os.environ['PATH']}"


def solc() -> Path:
    """Return the pinned Solidity compiler, fetching it from npm the first time."""
    require("npm", "nodejs")
    wrapper = TOOLS / f"solc-{SOLC_VERSION}" / "solc"
    if not wrapper.exists():
        wrapper.parent.mkdir(parents=True, exist_ok=True)
        quiet = ["--no-audit", "--no-fund", "--ignore-scripts", "--loglevel=error"]
        package = f"solc@{SOLC_VERSION}"
        subprocess.run(["npm", "install", "--prefix", wrapper.parent, *quiet, package], check=True)
        wrapper.write_text(SOLC_WRAPPER)
        wrapper.chmod(0o755)
    return wrapper


async def _install(package: str, prefix: Path) -> None:
    records = await solve(["conda-forge"], [package], virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)


if __name__ == "__main__":
    solc()
    require("iverilog", "iverilog")
