"""Held files, and what a steward does with them."""

import io
import shutil
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
from PIL import Image

import coprime
from coprime import BadInput, Refused
from coprime_node.intake import images
from coprime_node.intake.cleaned import Box
from coprime_node.intake.pseudonyms import Pseudonyms

FILES = Path(pydicom.__file__).parent / "data" / "test_files"


@pytest.fixture
def folder(scans, tmp_path):
    """Four plain slices, three ultrasound clips from two machines, a report and a PNG."""
    (folder := tmp_path / "images").mkdir()
    rows = ["file,label,patient,split"]
    for number, source in enumerate(scans.sources[:7]):
        dataset = pydicom.dcmread(scans.root / source.file)
        if number >= 4:
            dataset.Modality, dataset.Manufacturer = "US", "AAB"[number - 4]
            dataset.set_pixel_data(np.stack([dataset.pixel_array + 100] * 3), "MONOCHROME2", 16)
        dataset.save_as(folder / f"{number}.dcm")
        rows.append(f"{number}.dcm,{['clear', 'lesion'][number % 2]},p{number},train")
    shutil.copy(FILES / "test-SR.dcm", folder / "report.dcm")
    Image.new("L", (64, 48), 200).save(folder / "scan.png")
    (folder / "labels.csv").write_text(
        "\n".join([*rows, "report.dcm,clear,p7,train", "scan.png,clear,p8,train"])
    )
    return folder


@pytest.fixture
def owner(testnet, folder):
    assert testnet.hospitals[0].datasets.add(folder, "mixed").held == 4
    return testnet.hospitals[0]


def rows(owner):
    return len(owner.datasets.examples("mixed", "train", features="pixels"))


def test_held_files_are_counted_by_class_and_enter_no_study(testnet, owner):
    details = owner.datasets.details("mixed")
    assert (details.held, details.unreviewed) == ({"clear": 3, "lesion": 1}, 1)
    study = testnet.researcher.studies.propose(["mixed"], features="pixels")
    assert (rows(owner), owner.studies.stake(study).images, owner.studies.stake(study).held) == (
        5,
        5,
        4,
    )
    assert [file.held for file in owner.review.list("mixed")] == [True] * 4 + [False]
    with pytest.raises(Refused, match="belongs to"):
        testnet.researcher.review.list("mixed")


def test_the_sheet_shows_every_waiting_file_or_one_pixel_for_pixel(owner, tmp_path):
    sheet = tmp_path / "sheet.png"
    assert owner.review.sheet("mixed", sheet) == 1
    assert (Image.open(sheet).width > 1900, sheet.stat().st_mode & 0o077) == (True, 0)
    owner.review.sheet("mixed", sheet, files=[owner.review.list("mixed")[-1].id])
    assert (np.asarray(Image.open(sheet))[:48, :64] == 200).all()


def test_decisions_go_on_the_record_and_outlast_adding_the_folder_again(owner, folder):
    waiting = {file.device.split()[0]: file for file in owner.review.list("mixed")}
    report = next(file for file in owner.review.list("mixed") if "report" in file.reason)
    decide = owner.review.decide
    decide(
        "mixed",
        "mask",
        devices=[waiting["A"].device_id],
        boxes=[(0, 0, 500, 10)],
        steward="Data office",
    )
    decide("mixed", "drop", files=[waiting["B"].id])
    with pytest.raises(BadInput, match="no image to mask"):
        decide("mixed", "mask", files=[report.id], boxes=[(0, 0, 1, 1)])
    assert decide("mixed", "release", every=True).dataset.version == 4

    again = owner.datasets.add(folder, "mixed")
    assert (again.dataset.version, again.images, again.held, owner.review.list("mixed")) == (
        4,
        8,
        0,
        (),
    )
    # Two clips of three frames each have joined. The report is released, and is still no image.
    assert rows(owner) == 5 + 2 * 3
    record = owner.review.record("mixed")
    assert [(d.action, len(d.files)) for d in record] == [("mask", 2), ("drop", 1), ("release", 2)]
    assert record[0].steward == "Data office"
    files = [
        pydicom.dcmread(io.BytesIO(f.data), force=True)
        for f in owner.datasets.files("mixed")
        if f.data[128:132] == b"DICM"
    ]
    clips = [dataset.pixel_array for dataset in files if dataset.Modality == "US"]
    assert len(clips) == 2
    assert all(
        (clip[:, :10] == clip.min()).all() and (clip[:, 10:] > clip.min()).any() for clip in clips
    )


def test_a_decision_must_say_which_files(owner):
    for choice in (
        {},
        {"devices": ["nothing"]},
        {"files": ["12345678"]},
        {"every": True, "files": ["x"]},
    ):
        with pytest.raises(BadInput):
            owner.review.decide("mixed", "drop", **choice)
    assert owner.datasets.show("mixed").version == 1


def samples():
    names = "SC_rgb_rle_2frame examples_ybr_color MR_small_bigendian MR_small_jp2klossless"
    more = "SC_ybr_full_422_uncompressed examples_palette liver_1frame ExplVR_BigEnd JPGExtended"
    for name in f"{names} {more}".split():
        yield pytest.param((FILES / f"{name}.dcm").read_bytes(), id=name)
    noise = np.random.default_rng(0).integers(1, 256, (3, 40, 50), np.uint8)
    first, *others = map(Image.fromarray, noise)
    exif = Image.Exif()
    exif[0x0112] = 6
    for kind, options in (
        ("JPEG", {"exif": exif}),
        ("TIFF", {"save_all": True, "append_images": others}),
    ):
        first.save(file := io.BytesIO(), kind, **options)
        yield pytest.param(file.getvalue(), id=kind)
    volume = nibabel.Nifti1Image(noise.T, np.diag([-1, 1, 1, 1]))
    volume.header["cal_max"] = 255
    yield pytest.param(volume.to_bytes(), id="NIfTI")


@pytest.mark.parametrize("source", list(samples()))
def test_a_mask_blanks_the_box_in_every_frame_and_changes_nothing_else(source):
    data = images.clean(source, "patient", Pseudonyms(bytes(32))).data
    before = np.array(images.frames(data, 100))
    after = np.array(images.frames(images.mask(data, [Box(3, 5, 20, 10)]), 100))
    assert (after[:, 5:15, 3:23] == after[0, 5, 3]).all()
    after[:, 5:15, 3:23] = before[:, 5:15, 3:23]
    assert np.array_equal(after, before)
    with pytest.raises(BadInput, match="misses"):
        images.mask(data, [Box(5000, 0, 10, 10)])


def test_labels_arrive_late_and_are_corrected_without_the_files(testnet, scans, tmp_path):
    owner, folder = testnet.hospitals[0], shutil.copytree(scans.root, tmp_path / "flat")
    (folder / "labels.csv").unlink()
    added = owner.datasets.add(folder, "heads")
    assert (added.unlabelled, added.dataset.classes) == (added.images, {})
    shutil.rmtree(folder)

    added = owner.datasets.label("heads", scans.root / "labels.csv")
    assert (added.dataset.version, added.unlabelled, added.problems) == (2, 0, ())
    (fix := tmp_path / "fix.csv").write_text("patient;label\nPHANTOM-00000;Cyst\nnobody;cyst\n")
    added = owner.datasets.label("heads", fix)
    cysts = sum(source.patient == "PHANTOM-00000" for source in scans.sources)
    assert owner.datasets.details("heads").classes["cyst"] == cysts
    assert (added.dataset.version, [problem.where for problem in added.problems]) == (
        3,
        ["fix.csv, line 3"],
    )
    assert owner.datasets.label("heads", fix).dataset.version == 3
    assert coprime.audit.verify(testnet.ledger).ok


def test_a_late_label_never_lands_on_another_batchs_file_of_the_same_name(testnet, tmp_path):
    owner = testnet.hospitals[0]
    for shade, patient in enumerate("ab"):
        (batch := tmp_path / patient).mkdir()
        Image.new("L", (9, 9), shade).save(batch / "1.png")
        (batch / "labels.csv").write_text(f"file,label,patient\n1.png,clear,{patient}")
        owner.datasets.add(batch, "scans")
    (fix := tmp_path / "fix.csv").write_text("file,label\n1.png,lesion")
    with pytest.raises(BadInput, match="2 patients"):
        owner.datasets.label("scans", fix)
    fix.write_text("file,label,patient\n1.png,lesion,b")
    owner.datasets.label("scans", fix)
    assert owner.datasets.details("scans").classes == {"clear": 1, "lesion": 1}


def test_an_image_that_is_exported_again_with_another_header_is_not_new(owner, folder):
    dataset = pydicom.dcmread(folder / "0.dcm")
    dataset.SeriesNumber = 7
    dataset.save_as(folder / "0.dcm")
    assert owner.datasets.add(folder, "mixed").new == 0
    dataset.PixelData = dataset.PixelData[::-1]
    dataset.save_as(folder / "0.dcm")
    assert owner.datasets.add(folder, "mixed").new == 1


def test_an_old_version_is_no_way_to_a_dropped_file(testnet, owner):
    study = testnet.researcher.studies.propose(["mixed"], features="pixels")
    owner.review.decide("mixed", "drop", files=[owner.review.list("mixed")[-1].id])
    with pytest.raises(Refused, match="later masked or dropped"):
        owner.studies.approve(study)


def test_two_exact_studies_cannot_differ_only_in_one_patients_slices(testnet, owner, scans):
    owner.review.decide("mixed", "release", devices=[owner.review.list("mixed")[0].device_id])
    owner.datasets.add(scans, "mixed")
    first, second = (
        testnet.researcher.studies.propose(
            ["mixed"], features="pixels", privacy="exact", slices=count
        )
        for count in (2, 3)
    )
    owner.studies.approve(first, allow_exact=True)
    with pytest.raises(Refused, match="in only 2"):
        owner.studies.approve(second, allow_exact=True)
