import json
from contextlib import nullcontext

import pytest
from typer.testing import CliRunner

import coprime
from coprime.cli.app import app


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Run a command in this process and in `tmp_path`. With --json, return its output as data."""
    monkeypatch.chdir(tmp_path)

    def run(command, *paths, status=0):
        words = [*command.split(), *map(str, paths)]
        done = CliRunner().invoke(app, words, catch_exceptions=False)
        assert done.exit_code == status, done.output
        if status:
            return done.stderr
        return json.loads(done.stdout) if "--json" in words else done.stdout

    return run


@pytest.fixture
def members(testnet, monkeypatch):
    """Let `--home NAME` stand for a member of the testnet in this process."""
    monkeypatch.setattr(
        coprime.Member, "open", lambda home, **_: nullcontext(testnet.member(home.name))
    )
    return testnet
