import csv
import io
import subprocess
from collections import Counter

import pydicom
import pytest
from PIL import Image

import coprime
from coprime import BadInput, Refused, Unavailable
from coprime_ledger.subjects import Offer
from coprime_node.access import fetching, granting
from coprime_node.access.terms import Keys, release_context
from coprime_node.archive.files import decrypt_files, patient_key
from coprime_node.archive.manifest import read_manifest
from coprime_node.crypto import envelopes
from coprime_node.service.programs import from_conda


@pytest.fixture
def owner(testnet, scans):
    testnet.hospitals[0].datasets.add(
        scans.select(dict.fromkeys(sorted(scans.patients)[:20])), "heads"
    )
    return testnet.hospitals[0]


@pytest.fixture
def reader(testnet):
    return testnet.researcher


@pytest.fixture
def asked(owner, reader):
    return reader.access.request("heads", purpose="research", reason="To read them")


def contents(folder):
    rows = csv.DictReader(io.StringIO((folder / "labels.csv").read_text()))
    return Counter((r["patient"], r["label"], (folder / r["file"]).read_bytes()) for r in rows)


def archived(owner):
    return Counter((file.patient, file.label, file.data) for file in owner.datasets.files("heads"))


def test_a_grant_gives_the_files_and_their_labels_and_ordinary_tools_open_them(
    testnet, owner, reader, asked, tmp_path
):
    assert "access show" in " ".join(owner.status().decisions)
    assert owner.access.scope(asked).patients == 20
    assert owner.access.grant(asked, steward="Data office").status == "granted"
    out = tmp_path / "out"
    assert reader.access.fetch(asked, out) == archived(owner).total()
    assert contents(out) == archived(owner)
    files = list(out.glob("*/*.dcm"))
    assert pydicom.dcmread(files[0]).pixel_array.any()
    dump = subprocess.run([from_conda("dcmdump", "dcmtk"), *files], capture_output=True, check=True)
    assert b"PHANTOM" not in dump.stdout
    assert coprime.check(out).problems == ()

    testnet.settle()
    events = [entry.event for entry in coprime.audit.log(testnet.ledger, member="researcher")]
    assert events[-3:] == ["ReleaseAsked", "KeysReleased", "ReleaseConfirmed"]
    assert coprime.audit.verify(testnet.ledger).ok


def test_a_fetch_leaves_no_key_no_share_and_no_envelope(
    testnet, nodes, owner, reader, asked, tmp_path
):
    owner.access.grant(asked)
    testnet.settle()
    before = sorted(reader.home.parent.glob("*/blocks/*")), nodes["researcher"].vault.names()
    reader.access.fetch(asked, tmp_path / "out")
    testnet.settle()
    assert (
        sorted(reader.home.parent.glob("*/blocks/*")),
        nodes["researcher"].vault.names(),
    ) == before


def test_a_part_can_be_asked_for_and_less_can_be_granted(owner, reader, tmp_path):
    asked = reader.access.request("heads", purpose="Public health", classes=["Lesion"], patients=5)
    with pytest.raises(BadInput, match="no class clear"):
        owner.access.grant(asked, classes=["clear"])
    owner.access.grant(asked, patients=3)
    reader.access.fetch(asked, tmp_path / "out")
    got = contents(tmp_path / "out")
    patients = {patient for patient, _, _ in got}
    assert (len(patients), {label for _, label, _ in got}) == (3, {"lesion"})
    assert got == Counter(f for f in archived(owner) if f[0] in patients and f[1] == "lesion")
    with pytest.raises(BadInput, match="no class cyst"):
        reader.access.request("heads", purpose="research", classes=["cyst"])


def test_the_grantee_of_one_file_cannot_open_another(testnet, nodes, owner, reader, asked):
    hospital, node = nodes[owner.name], nodes["researcher"]
    (dataset,) = hospital.sync().datasets.values()
    entries = read_manifest(hospital, dataset).entries
    granted = next(e for e in entries if sum(o.patient == e.patient for o in entries) > 1)
    owner.access.grant(asked, files=[granted.source.hex()[:12]])
    fetching.ask(node, node.sync().grants[id_ := bytes.fromhex(asked.id)])
    testnet.settle()
    envelope = node.store.get_blob((grant := node.sync().grants[id_]).releases[0].envelope, 1 << 20)
    secret, sender = node.vault["one-time", id_, 1], node.signer_of(hospital.me)
    payload = envelopes.unwrap(envelope, secret, sender, release_context(grant, 1))
    (only,) = Keys.from_bytes(payload, "").files
    assert patient_key(hospital, granted.patient).hex().encode() not in payload
    assert next(decrypt_files(node, dataset, [granted], lambda _: only.key))[1][128:132] == b"DICM"
    for other in set(entries) - {granted}:
        with pytest.raises(BadInput, match="does not decrypt"):
            next(decrypt_files(node, dataset, [other], lambda _: only.key))


@pytest.mark.parametrize(
    ("ending", "why"),
    [
        ("nothing", "has not been granted"),
        ("refuse", "was refused"),
        ("revoke", "was revoked"),
        ("expire", "expired at"),
        ("suspend", "not an active member"),
        ("withdraw", "cancelled by the withdrawal"),
    ],
)
def test_without_a_grant_in_force_no_key_is_released(
    testnet, nodes, owner, reader, asked, pass_days, tmp_path, ending, why
):
    node, id_ = nodes["researcher"], bytes.fromhex(asked.id)
    if ending not in ("nothing", "refuse"):
        owner.access.grant(asked, days=2)
        # The key is asked for while the grant holds, and the owner's daemon sees that only later.
        fetching.ask(node, node.sync().grants[id_])
    {
        "nothing": lambda: None,
        "refuse": lambda: owner.access.refuse(asked),
        "revoke": lambda: owner.access.revoke(asked),
        "expire": lambda: pass_days(2.1),
        "suspend": lambda: [
            h.members.propose_suspension("researcher") for h in testnet.hospitals[:2]
        ],
        "withdraw": lambda: owner.datasets.withdraw("heads"),
    }[ending]()
    with pytest.raises(Refused, match=why):
        reader.access.fetch(asked, tmp_path / "out")
    with pytest.raises(Refused, match="ledger refused"):
        node.ledger.access.ask_release(id_, 2, Offer(bytes(32), bytes(64)))
    testnet.settle()
    assert not node.sync().grants[id_].released
    assert not [name for name in node.vault.names() if name.startswith("one-time")]
    assert not (tmp_path / "out").exists()


def test_only_the_grantee_fetches_and_only_the_owner_decides(testnet, owner, asked, tmp_path):
    other = testnet.hospitals[1]
    with pytest.raises(Refused, match="for hospital-1 to decide"):
        other.access.grant(asked)
    owner.access.grant(asked)
    with pytest.raises(Refused, match="is researcher's"):
        other.access.fetch(asked, tmp_path / "out")
    with pytest.raises(Refused, match="already granted"):
        owner.access.grant(asked)


def test_a_fetch_that_is_cut_short_goes_on_with_the_same_release(
    testnet, owner, reader, asked, tmp_path
):
    owner.access.grant(asked)
    with testnet.offline(owner), pytest.raises(Unavailable, match="release from hospital-1"):
        reader.access.fetch(asked, tmp_path / "out")
    testnet.settle()
    with testnet.paused(owner):
        assert reader.access.fetch(asked, tmp_path / "out")
    assert reader.access.show(asked).releases == 1


def test_unreviewed_dropped_and_later_files_stay_out(owner, reader, scans, tmp_path):
    (pictures := tmp_path / "pictures").mkdir()
    Image.new("L", (40, 40), 9).save(pictures / "a.png")
    (pictures / "labels.csv").write_text("file,label,patient\na.png,=cyst,X\n")
    owner.datasets.add(pictures, "heads")
    only_png = reader.access.request("heads", purpose="research", classes=["=cyst"])
    with pytest.raises(Refused, match="1 await a review"):
        owner.access.grant(only_png)
    everything = reader.access.request("heads", purpose="research")
    assert owner.access.scope(everything).unreviewed == 1
    owner.access.grant(everything)
    expected = archived(owner).total() - 1

    owner.review.decide("heads", "release", every=True)
    owner.datasets.add(scans, "heads")
    assert reader.access.fetch(everything, tmp_path / "first") == expected
    dropped = next((tmp_path / "first").glob("*/*.dcm"))
    owner.review.decide("heads", "drop", files=[dropped.stem])
    assert reader.access.fetch(everything, tmp_path / "second") == expected - 1
    owner.access.grant(only_png)
    reader.access.fetch(only_png, tmp_path / "third")
    assert ",'=cyst," in (tmp_path / "third" / "labels.csv").read_text()


def test_an_owners_envelope_cannot_write_outside_the_folder(
    owner, reader, asked, tmp_path, monkeypatch
):
    def hostile(files):
        return Keys.model_construct(files=tuple(file._replace(patient="../..") for file in files))

    monkeypatch.setattr(granting, "Keys", hostile)
    owner.access.grant(asked)
    with pytest.raises(BadInput, match="envelope from hospital-1 cannot be read"):
        reader.access.fetch(asked, tmp_path / "out")


def test_a_grant_records_the_price_at_the_time_of_its_request(testnet, owner, reader):
    for typed, price in ("eur 12,5", "12.50 EUR"), ("free", "free"), ("1500 CHF", "1,500.00 CHF"):
        assert owner.datasets.describe("heads", price=typed).price == price
    for typed in "1,500 EUR", "12", "-3 EUR", "12 €":
        with pytest.raises(BadInput, match="The price is"):
            owner.datasets.describe("heads", price=typed)
    asked = reader.access.request("heads", purpose="commercial")
    owner.datasets.describe("heads", price="9000 CHF")
    assert owner.access.grant(asked).price == "1,500.00 CHF"
    assert "price: 1,500.00 CHF" in coprime.audit.log(testnet.ledger)[-1].text


def test_the_catalogue_is_browsed_by_modality_class_and_size(
    testnet, owner, reader, scans, tmp_path
):
    (pictures := tmp_path / "pictures").mkdir()
    Image.new("L", (40, 40)).save(pictures / "a.png")
    (pictures / "labels.csv").write_text("file,label,patient\na.png,naevus,X\n")
    other = testnet.hospitals[1]
    other.datasets.add(pictures, "skin")
    other.datasets.add(scans, "all")
    assert (
        other.datasets.describe("skin", modality="xc", description="Moles").description == "Moles"
    )
    with pytest.raises(BadInput, match="modality"):
        other.datasets.describe("skin", modality="a photograph")

    def found(**wanted):
        return [dataset.name for dataset in reader.datasets.list(**wanted)]

    assert found() == ["heads", "skin", "all"]
    assert found(modalities=["mr", "CT"]) == found(classes=["Lesion", "clear"]) == ["heads", "all"]
    assert found(modalities=["XC"]) == found(classes=["naevus"]) == ["skin"]
    assert found(min_patients=30) == found(classes=["lesion"], min_images=50) == ["all"]
