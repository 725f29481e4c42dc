import os
import time
from pathlib import Path

import pytest
from hypothesis import settings

import coprime
from coprime.demo.phantoms import write_phantoms
from coprime.demo.run import deal
from coprime_ledger.terms import DAY
from coprime_node.flower.carrier import Pending

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


def eventually(attempt, seconds=120):
    """Return the first true result, for things that other processes bring about."""
    deadline = time.monotonic() + seconds
    while True:
        try:
            if result := attempt():
                return result
            assert time.monotonic() < deadline, "it never happened"
        except (coprime.Unavailable, Pending):
            if time.monotonic() > deadline:
                raise
        time.sleep(0.2)


@pytest.fixture(scope="session", autouse=True)
def _own_configuration(tmp_path_factory):
    """Key files go under the user's configuration folder by default."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("XDG_CONFIG_HOME", str(tmp_path_factory.mktemp("configuration")))
        for name in "COPRIME_HOME", "COPRIME_KEY_FILE", "COPRIME_STEWARD":
            patch.delenv(name, raising=False)
        yield


@pytest.fixture(scope="session")
def real_data():
    """The folder of public image sets that docs/development.md describes."""
    if "COPRIME_TEST_DATA" not in os.environ:
        pytest.skip("COPRIME_TEST_DATA is not set")
    return Path(os.environ["COPRIME_TEST_DATA"])


@pytest.fixture(scope="session")
def scans(tmp_path_factory):
    """Phantoms of 75 patients."""
    folder = tmp_path_factory.mktemp("scans")
    write_phantoms(folder, patients=75)
    return coprime.read_folder(folder)


@pytest.fixture
def testnet(tmp_path):
    with coprime.Testnet.create(tmp_path / "testnet") as testnet:
        yield testnet


@pytest.fixture
def pass_days(monkeypatch):
    """Move on the clock that the daemons and the embedded chain read."""
    return lambda days: monkeypatch.setattr(time, "time", lambda now=time.time: now() + days * DAY)


@pytest.fixture
def nodes(testnet):
    """The testnet's nodes by name, for tests that play a member who does not use the API."""
    return testnet._embedded.nodes


@pytest.fixture
def datasets(testnet, scans):
    """One dataset at each hospital, of 20 training and 5 held-out patients."""
    parts = zip(testnet.hospitals, deal(scans), strict=True)
    return [hospital.datasets.add(part, "heads").dataset for hospital, part in parts]
