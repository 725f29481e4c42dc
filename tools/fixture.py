"""Pack a small testnet that later versions must open: `python -m tools.fixture NAME.tar.xz`.

Its patients are phantoms, and its keys protect nothing. Never remake one that has been committed.
"""

import hashlib
import json
import sys
import tarfile
from pathlib import Path
from tempfile import TemporaryDirectory

import coprime
from coprime_node.home import CONSORTIUM

STEWARD = "Data office"


def fill(root: Path, scratch: Path) -> None:
    """Use every stored format."""
    coprime.write_phantoms(scans := scratch / "scans", 12)
    coprime.fit_calibration(
        scans, spec := root / "calibration.json", features="pixels", directions=8
    )
    with coprime.Testnet.create(root / "net") as testnet:
        owner, reader = testnet.hospitals[0], testnet.researcher
        folder = coprime.read_folder(scans)
        owner.datasets.add(folder.select(dict.fromkeys(folder.patients, "train")), "heads")
        owner.patients.erase("PHANTOM-00000", steward=STEWARD)
        owner.datasets.describe("heads", description="Synthetic head MRI", price="1500 EUR")
        studies = []
        for method, privacy in ("blind", "exact"), ("federated", "private"):
            terms = {"method": method, "privacy": privacy, "calibration": spec}
            studies.append(study := reader.studies.propose(["heads"], title="Lesions", **terms))
            owner.studies.approve(study, steward=STEWARD, ethics="REC 27/001", allow_exact=True)
            reader.studies.result(study).save(root / f"{method}.safetensors")
        grant = reader.access.request("heads", purpose="research", reason="A reader study")
        owner.access.grant(grant, days=3660, steward=STEWARD)
        owner.backup(root / "backup", root / "recovery.json")
        owner._node.marks["backup"] = b""
        owner.patients.report("PHANTOM-00001").save(root / "patient.json")
        testnet.settle()
        coprime.audit.export(testnet.ledger, root / "bundle.json")
        expected = {
            "fingerprint": testnet.fingerprint,
            "files": sorted(
                hashlib.sha256(f.data).hexdigest() for f in owner.datasets.files("heads")
            ),
            "studies": [study.id for study in studies],
            "grant": grant.id,
        }
    (root / "expected.json").write_text(json.dumps(expected))
    for path in root.glob(f"net/*/{CONSORTIUM}"):
        path.write_text(json.dumps(json.loads(path.read_text()) | {"testnet": "net"}))


def anonymous(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    with TemporaryDirectory() as folder, TemporaryDirectory() as other:
        fill(Path(folder), Path(other))
        with tarfile.open(sys.argv[1], "x:xz") as archive:
            archive.add(folder, ".", filter=anonymous)
