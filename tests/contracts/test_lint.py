import subprocess

import pytest

from coprime_node.service.programs import from_npm
from tools.artifacts import SOURCES
from tools.programs import require


@pytest.fixture(scope="module")
def solhint():
    require("node", "nodejs")
    program = from_npm("solhint@6") / ".bin" / "solhint"
    options = "--disc", "--noPoster", "--max-warnings=0", f"--config={SOURCES / 'solhint.json'}"
    return lambda folder: subprocess.run(
        [program, *options, "*.sol"], cwd=folder, capture_output=True, text=True
    )


def test_solhint_finds_nothing_in_the_contracts(solhint):
    done = solhint(SOURCES)
    assert done.returncode == 0, done.stdout + done.stderr


def test_solhint_would_find_a_fault(solhint, tmp_path):
    source = (SOURCES / "AuditTrail.sol").read_text().replace("msg.sender", "tx.origin")
    (tmp_path / "AuditTrail.sol").write_text(source)
    done = solhint(tmp_path)
    assert (done.returncode, "avoid-tx-origin" in done.stdout) == (1, True)
