import gzip
import io
import re
import shutil
import subprocess
from dataclasses import replace
from datetime import date
from pathlib import Path

import nibabel
import numpy as np
import pydicom
import pytest
from dicomanonymizer.dicom_anonymization_databases.dicomfields_2026c import ALL_TAGS
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image, ImageSequence, PngImagePlugin
from pydicom import Dataset
from pydicom.datadict import dictionary_has_tag, dictionary_VR
from pydicom.dataelem import RawDataElement
from pydicom.tag import Tag
from pydicom.uid import DeflatedExplicitVRLittleEndian, ImplicitVRLittleEndian

from coprime import BadInput
from coprime_node.intake import elements, images
from coprime_node.intake.pseudonyms import Pseudonyms

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")

HOSPITAL, OTHER_HOSPITAL = Pseudonyms(bytes(32)), Pseudonyms(bytes([1] * 32))
CANARIES = {
    **dict.fromkeys(["AE", "CS", "LO", "LT", "PN", "SH", "ST", "UC", "UR", "UT"], "CANARY"),
    **dict.fromkeys(["OB", "OW", "UN"], b"CANARY"),
    "DA": "19770707",
    "DT": "19770707",
    "TM": "070707.1977",
    "AS": "077Y",
    "UI": "1.2.19770707",
    "DS": "19770707",
    "IS": "19770707",
}


@pytest.fixture
def scan(scans):
    return pydicom.dcmread(scans.root / scans.sources[0].file)


@pytest.fixture
def clean(tmp_path):
    def clean(source, hospital=HOSPITAL, patient="patient-1"):
        if isinstance(source, Dataset):
            source.save_as(tmp_path / "file")
            source = (tmp_path / "file").read_bytes()
        return images.admit(source, patient, hospital).data

    return clean


def parsed(data):
    return pydicom.dcmread(io.BytesIO(data))


def saved(image, format, **options):
    image.save(output := io.BytesIO(), format, **options)
    return output.getvalue()


def plant(dataset):
    for tag in (
        tag for tag in ALL_TAGS if len(tag) == 2 and tag[0] > 4 and dictionary_has_tag(tag)
    ):
        if dictionary_VR(tag) == "SQ":
            item = Dataset()
            item.PatientName = item.CodeMeaning = item.TextValue = "CANARY"
            # These two keep their items, whose UIDs are replaced. A code's meaning stays there.
            if tag in [(0x0008, 0x1140), (0x0008, 0x2112)]:
                del item.CodeMeaning
            dataset.add_new(tag, "SQ", [item])
        elif dictionary_VR(tag) in CANARIES:
            dataset.add_new(tag, dictionary_VR(tag), CANARIES[dictionary_VR(tag)])
    return dataset


@pytest.mark.parametrize("undefined", [False, True])
@pytest.mark.parametrize("implicit", [False, True])
def test_a_canary_in_every_attribute_of_the_profile_survives_nowhere(
    scan, clean, implicit, undefined
):
    inner = Dataset()
    inner.DerivationCodeSequence = [plant(Dataset())]
    plant(scan).SharedFunctionalGroupsSequence = [inner]
    # With another name than the canary, only the profile can be what removes it.
    scan.PatientName = scan.PatientID = scan.AccessionNumber = "somebody"
    for element in scan.iterall():
        if element.VR == "SQ":
            element.is_undefined_length = undefined
            for item in element.value:
                item.is_undefined_length_sequence_item = undefined
    if implicit:
        scan.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    output = parsed(clean(scan))
    assert output.PixelData == scan.PixelData
    assert output.SharedFunctionalGroupsSequence[0].DerivationCodeSequence
    del output.PixelData
    output.save_as(header := io.BytesIO())
    for canary in b"CANARY", b"19770707", b"070707", b"077Y", b"somebody":
        assert canary not in header.getvalue()


def test_nothing_survives_outside_the_table_either(scan, clean):
    scan.preamble = b"CANARY".ljust(128)
    scan.file_meta.SourceApplicationEntityTitle = "CANARY"
    scan.private_block(0x0009, "VENDOR", create=True).add_new(0x01, "LO", "CANARY")
    scan.add_new(0x60000022, "LO", "CANARY")
    scan.add_new(0x60003000, "OW", b"CANARY")
    scan.add_new(0x00189FFF, "LO", "CANARY")
    scan.PatientName, scan.ManufacturerModelName = "Wren^Jo", "checked for WREN_2"
    scan.Manufacturer, scan.TextValue = "Wrench Medical", "CANARY"
    output = clean(scan)
    for canary in "CANARY", "WREN_", "PHANTOM", scan.SOPInstanceUID, scan.StudyInstanceUID:
        assert canary.encode() not in output
    assert parsed(output).Manufacturer == "Wrench Medical"
    assert parsed(output).PatientIdentityRemoved == "YES"


def test_a_sequence_written_with_an_unknown_vr_is_cleaned_too(scan, clean):
    name = b"\x10\x00\x10\x00\x06\x00\x00\x00CANARY"
    item = b"\xfe\xff\x00\xe0" + len(name).to_bytes(4, "little") + name
    scan[0x00089215] = RawDataElement(Tag(0x00089215), "UN", len(item), item, 0, False, True)
    output = clean(scan)
    assert (b"CANARY" in output, parsed(output).DerivationCodeSequence[0].PatientName) == (
        False,
        "",
    )


def test_pseudonyms_and_uids_hold_within_a_hospital_and_differ_between_two(scan, clean):
    first, again, elsewhere = (parsed(clean(scan, h)) for h in (HOSPITAL, HOSPITAL, OTHER_HOSPITAL))
    assert first.file_meta.MediaStorageSOPInstanceUID == first.SOPInstanceUID
    assert (first.SOPClassUID, first.StudyInstanceUID.is_valid) == (scan.SOPClassUID, True)
    for keyword in "PatientID", "StudyInstanceUID", "SOPInstanceUID":
        assert first.get(keyword) == again.get(keyword) != elsewhere.get(keyword)


def test_nesting_past_the_limit_is_refused(scan, clean):
    parent = scan
    for _ in range(40):
        parent.DerivationCodeSequence = [Dataset()]
        parent = parent.DerivationCodeSequence[0]
    with pytest.raises(BadInput, match="nested"):
        clean(scan)


@pytest.mark.parametrize(
    ("format", "mode", "options"),
    [
        ("JPEG", "RGB", {}),
        ("JPEG", "L", {"progressive": True}),
        ("JPEG", "CMYK", {"restart_marker_blocks": 1}),
        ("PNG", "RGB", {}),
        ("PNG", "P", {}),
    ],
)
def test_pictures_lose_their_metadata_and_keep_their_pixels_and_rotation(
    clean, format, mode, options
):
    pixels = np.random.default_rng(0).integers(0, 256, (40, 60, 3), np.uint8)
    exif, text = Image.Exif(), PngImagePlugin.PngInfo()
    exif[0x013B], exif[0x0112] = "CANARY", 6
    text.add_text("Author", "CANARY")
    metadata = {"exif": exif, "comment": "CANARY", "xmp": b"CANARY", "pnginfo": text}
    source = saved(Image.fromarray(pixels).convert(mode), format, **metadata, **options) + b"CANARY"
    output = clean(source)
    assert b"CANARY" not in output
    assert images.render(output).size == (40, 60)
    assert images.render(output).tobytes() == images.render(source).tobytes()


@pytest.mark.parametrize("format", ["JPEG", "PNG", "TIFF", "DICOM", "GIF"])
def test_a_damaged_or_foreign_file_is_refused(scans, clean, format):
    data = (scans.root / scans.sources[0].file).read_bytes()
    whole = data if format == "DICOM" else saved(images.render(data), format)
    with pytest.raises(BadInput):
        clean(whole[: len(whole) * 2 // 3])


def test_a_picture_past_the_limit_is_refused(clean):
    with pytest.raises(BadInput, match="limit"):
        clean(saved(Image.new("1", (9000, 9000)), "PNG"))


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        ({"Rows": 60_000, "Columns": 60_000}, "pixels, and the limit"),
        ({"NumberOfFrames": 2_000_000_000}, "frames, and the limit"),
        ({"Rows": 4096, "Columns": 4096, "NumberOfFrames": 1000}, "8 GiB"),
        # Two gigabytes are within the limits: this one fails only for having no such pixels.
        ({"Rows": 1024, "Columns": 1024, "NumberOfFrames": 1024}, "cut short"),
    ],
)
def test_dicom_past_a_limit_is_refused_from_its_header(scan, clean, attributes, reason):
    scan.update(attributes)
    with pytest.raises(BadInput, match=reason):
        clean(scan)


def test_a_deflated_file_is_not_inflated_past_the_limit(scan, clean, monkeypatch):
    scan.file_meta.TransferSyntaxUID = DeflatedExplicitVRLittleEndian
    assert parsed(clean(scan)).PixelData == scan.PixelData
    monkeypatch.setattr(elements, "MAX_FILE_BYTES", len(scan.PixelData))
    with pytest.raises(BadInput, match="inflates"):
        clean(scan)


def test_dates_move_by_one_shift_for_each_patient_in_every_batch(scan, clean):
    def dates(study, patient="patient-1"):
        scan.StudyDate, scan.AcquisitionDateTime = study, f"{study}101500+0100"
        scan.PatientBirthDate, scan.DateOfLastCalibration = "19700101", "20200101"
        output = parsed(clean(scan, patient=patient))
        assert (output.PatientBirthDate, "DateOfLastCalibration" in output) == ("", False)
        assert output.AcquisitionDateTime == f"{output.StudyDate}000000"
        assert output.LongitudinalTemporalInformationModified == "MODIFIED"
        assert [code.CodeValue for code in output.DeidentificationMethodCodeSequence] == [
            "113100",
            "113107",
        ]
        return date.fromisoformat(output.StudyDate)

    assert (dates("20240301") - dates("20240228")).days == 2
    assert (date(2024, 3, 1) - dates("20240301")).days > 30
    assert dates("20240301") != dates("20240301", "patient-2")


def test_only_allow_listed_private_attributes_stay(scan, clean):
    scan.private_block(0x0043, "OTHER", create=True).add_new(0x39, "LO", "CANARY")
    block = scan.private_block(0x0043, "GEMS_PARM_01", create=True)
    block.add_new(0x39, "IS", "1000")
    block.add_new(0x40, "LO", "CANARY")
    output = clean(scan, replace(HOSPITAL, keep_private=("0043,GEMS_PARM_01,39",)))
    assert b"CANARY" not in output
    assert [e.value for e in parsed(output) if e.is_private] == ["GEMS_PARM_01", 1000]
    assert parsed(output).DeidentificationMethodCodeSequence[-1].CodeValue == "113111"


def test_a_name_outside_ascii_is_found_in_other_fields(scan, clean):
    scan.SpecificCharacterSet, scan.PatientName = "ISO_IR 100", "Zaunkönig^Jo"
    scan.ManufacturerModelName, scan.Manufacturer = "für ZAUNKÖNIG", "Röntgen AG"
    output = parsed(clean(scan))
    assert (output.ManufacturerModelName, output.Manufacturer) == ("REMOVED", "Röntgen AG")


@pytest.mark.parametrize(
    ("attributes", "reason"),
    [
        ({}, ""),
        ({"BodyPartExamined": "CHEST", "StudyDescription": "Supine, head first"}, ""),
        ({"Modality": "DX", "BodyPartExamined": "SKULL"}, ""),
        ({"BurnedInAnnotation": "YES"}, "burned-in annotation"),
        ({"Modality": "US"}, "ultrasound"),
        ({"SOPClassUID": pydicom.uid.UltrasoundMultiFrameImageStorage}, "ultrasound"),
        ({"SOPClassUID": pydicom.uid.SecondaryCaptureImageStorage}, "a secondary capture"),
        ({"ImageType": ["DERIVED", "SECONDARY", "SCREEN SAVE"]}, "a secondary capture"),
        ({"SOPClassUID": pydicom.uid.EncapsulatedPDFStorage}, "an encapsulated document"),
        ({"SOPClassUID": pydicom.uid.BasicTextSRStorage}, "a structured report"),
        ({"BodyPartExamined": "HEAD"}, "part of a head volume"),
        ({"Modality": "CT", "SeriesDescription": "ax_brain_1mm"}, "part of a head volume"),
        ({"NumberOfFrames": 8, "Rows": 12}, "a volume that may be of a head"),
        ({"NumberOfFrames": 8, "Rows": 12, "BodyPartExamined": "KNEE"}, ""),
        ({"RecognizableVisualFeatures": "YES"}, "recognisable features"),
    ],
)
def test_what_may_identify_a_patient_by_its_content_is_held(scan, attributes, reason):
    scan.update(attributes)
    scan.save_as(file := io.BytesIO())
    assert images.clean(file.getvalue(), None, HOSPITAL).hold == reason


@pytest.mark.parametrize("mode", ["L", "I;16", "RGB"])
def test_a_tiff_keeps_its_pages_and_loses_its_tags(clean, mode):
    random = np.random.default_rng(0)
    pages = [
        Image.fromarray(random.integers(0, 256, (20, 30), np.uint8)).convert(mode) for _ in range(3)
    ]
    tags = {"description": "CANARY", "artist": "CANARY", "tiffinfo": {65000: "CANARY"}}
    source = saved(pages[0], "TIFF", save_all=True, append_images=pages[1:], **tags)
    output = clean(source)
    assert (b"CANARY" in source, b"CANARY" in output) == (True, False)
    assert [page.tobytes() for page in ImageSequence.Iterator(Image.open(io.BytesIO(output)))] == [
        page.tobytes() for page in pages
    ]


@pytest.mark.parametrize(
    ("kind", "pack"), [(nibabel.Nifti1Image, gzip.compress), (nibabel.Nifti2Image, bytes)]
)
def test_nifti_keeps_its_voxels_and_loses_its_text(kind, pack):
    source = kind(np.random.default_rng(0).normal(500, 99, (9, 10, 11)), np.diag([-2, 2, 3, 1]))
    source.set_data_dtype(np.int16)
    for field in {"descrip", "aux_file", "intent_name", "db_name"} & set(source.header):
        source.header[field] = b"CANARY"
    source.header.extensions.append(nibabel.nifti1.Nifti1Extension("comment", b"CANARY"))
    data = source.to_bytes()
    cleaned = images.clean(pack(data + b"CANARY"), "patient-1", HOSPITAL)
    before, after = kind.from_bytes(data), kind.from_bytes(cleaned.data)
    assert (b"CANARY" in cleaned.data, "head" in cleaned.hold) == (False, True)
    assert np.array_equal(after.get_fdata(), before.get_fdata())
    assert cleaned.frames == len(images.frames(cleaned.data, 64)) == 11
    assert np.array_equal(after.affine, before.affine)


@given(
    changes=st.lists(st.tuples(st.integers(128, 2000), st.integers(0, 255)), max_size=6),
    end=st.integers(0, 4000),
)
@settings(max_examples=300)
def test_a_damaged_dicom_file_is_cleaned_or_refused_and_never_crashes(changes, end):
    data = bytearray(
        PYDICOM_FILES[0].parent.with_name("test_files").joinpath("rtplan.dcm").read_bytes()
    )
    for place, byte in changes:
        data[place] = byte
    try:
        output = images.clean(bytes(data[:end]), None, HOSPITAL).data
    except BadInput as error:
        assert error.message.startswith("It")  # noqa: PT017
    else:
        assert images.header(output).keys


def refusals(paths, tmp_path):
    """Clean each file, and return the reasons for those that are refused."""
    refused = {}
    for path in paths:
        try:
            cleaned = images.admit(path.read_bytes(), "patient-1", HOSPITAL)
        except BadInput as error:
            refused[path.name] = str(error)
            continue
        output = parsed(cleaned.data)
        assert not any(element.is_private for element in output.iterall())
        assert cleaned.frames or cleaned.hold
        if cleaned.frames:
            assert output.get("PixelData") == pydicom.dcmread(path, force=True).get("PixelData")
            assert np.array_equal(output.pixel_array, pydicom.dcmread(path, force=True).pixel_array)
        # Whatever the profile leaves alone, pydicom must find unchanged.
        original = pydicom.dcmread(path, force=True)
        for keyword in "Rows", "Modality", "ImagePositionPatient", "WindowCenter", "SOPClassUID":
            assert output.get(keyword) == original.get(keyword)
        (tmp_path / path.name).write_bytes(cleaned.data)
    return refused


def errors(path):
    """What dciodvfy objects to, without the values that it quotes."""
    report = subprocess.run(["dciodvfy", path], capture_output=True, errors="replace").stderr
    return {
        re.sub(r"[0-9][0-9.]*", "", line.partition(" = ")[0])
        for line in report.splitlines()
        if line.startswith("Error")
    }


PYDICOM_FILES = sorted(Path(pydicom.__file__).parent.glob("data/*_files/**/*.dcm"))


def test_pydicoms_own_files_are_read_or_held_unless_they_are_broken(tmp_path):
    refused = refusals(PYDICOM_FILES, tmp_path)
    causes = "cut short", "no SOP Class UID", "not a DICOM", "DICOMDIR", "J2K data", "'1A'"
    assert all(any(cause in reason for cause in causes) for reason in refused.values()), refused
    assert len(refused) <= 17
    assert len(PYDICOM_FILES) > 90


def test_real_files_in_many_transfer_syntaxes_are_all_read(real_data, tmp_path):
    assert refusals(sorted(real_data.glob("dicom/*.dcm")), tmp_path) == {}
    assert len(list(tmp_path.iterdir())) == 27


@pytest.mark.skipif(not shutil.which("dciodvfy"), reason="dicom3tools is not installed")
@pytest.mark.parametrize("where", ["pydicom", "real"])
def test_dciodvfy_finds_no_new_errors(where, request, tmp_path):
    paths = (
        PYDICOM_FILES
        if where == "pydicom"
        else list(request.getfixturevalue("real_data").glob("dicom/*"))
    )
    # dciodvfy cannot read a deflated file, so it has nothing to compare that one with.
    refused = refusals(paths, tmp_path) | {"image_dfl.dcm": ""}
    new = {p.name: errors(tmp_path / p.name) - errors(p) for p in paths if p.name not in refused}
    assert len(new) > 25
    assert {name: found for name, found in new.items() if found} == {}
