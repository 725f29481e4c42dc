"""The programs that pip does not bring. One on the PATH is used; otherwise it is fetched once."""

import asyncio
import os
import platform
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from filelock import FileLock
from platformdirs import user_cache_path

from coprime_ledger.errors import Unavailable

KUBO = "kubo 0.40.*"
ANVIL_VERSION = "1.7.1"


def from_conda(program: str, package: str) -> Path:
    """A program from conda-forge."""
    if found := shutil.which(program):
        return Path(found)
    return _fetched(package, lambda into: asyncio.run(_install(package, into))) / "bin" / program


def from_npm(package: str) -> Path:
    """The `node_modules` folder that holds a package from npm."""

    def install(into: Path) -> None:
        npm = from_conda("npm", "nodejs")
        quiet = "--no-audit", "--no-fund", "--ignore-scripts", "--loglevel=error"
        path = f"{npm.parent}{os.pathsep}{os.environ['PATH']}"
        command = [str(npm), "install", "--prefix", str(into), *quiet, package]
        subprocess.run(command, env=os.environ | {"PATH": path}, check=True, capture_output=True)

    return _fetched(package, install) / "node_modules"


def kubo() -> Path:
    return from_conda("ipfs", KUBO)


def anvil() -> Path:
    if found := shutil.which("anvil"):
        return Path(found)
    package = f"@foundry-rs/anvil-linux-{'arm64' if platform.machine() == 'aarch64' else 'amd64'}"
    program = from_npm(f"{package}@{ANVIL_VERSION}") / package / "bin" / "anvil"
    program.chmod(0o755)
    return program


def _fetched(package: str, install: Callable[[Path], object]) -> Path:
    programs = Path(os.environ.get("COPRIME_PROGRAMS") or user_cache_path("coprime") / "programs")
    folder = programs / "".join(letter if letter.isalnum() else "-" for letter in package).strip(
        "-"
    )
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        if not (folder / ".ready").exists():
            try:
                install(folder)
            except Exception as error:
                raise Unavailable(
                    f"{package} could not be fetched: {error}",
                    hint="Install it so that it is on the PATH, or try again with a connection.",
                ) from error
            (folder / ".ready").touch()
    return folder


async def _install(package: str, prefix: Path) -> None:
    from rattler import VirtualPackage, install, solve

    records = await solve(["conda-forge"], [package], virtual_packages=VirtualPackage.detect())
    await install(records, prefix, show_progress=False)
