import os
from pathlib import Path

import pytest
from hypothesis import settings

import coprime
from coprime.demo.phantoms import write_phantoms
from coprime.demo.run import deal

settings.register_profile("seeded", derandomize=True, database=None, deadline=None, max_examples=60)
settings.load_profile("seeded")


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
def nodes(testnet):
    """The testnet's nodes by name, for tests that play a member who does not use the API."""
    return testnet._embedded.nodes


@pytest.fixture
def datasets(testnet, scans):
    """One dataset at each hospital, of 20 training and 5 held-out patients."""
    parts = zip(testnet.hospitals, deal(scans), strict=True)
    return [hospital.datasets.add(part, "heads").dataset for hospital, part in parts]
