import io
from pathlib import Path

import numpy as np
import pydicom
import pytest
from dicomanonymizer.dicom_anonymization_databases.dicomfields_2026c import ALL_TAGS
from PIL import Image, PngImagePlugin
from pydicom import Dataset
from pydicom.datadict import dictionary_has_tag, dictionary_VR
from pydicom.uid import ImplicitVRLittleEndian

from coprime import BadInput
from coprime_node.intake import images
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
    def clean(source, hospital=HOSPITAL):
        if isinstance(source, Dataset):
            source.save_as(tmp_path / "file")
        else:
            (tmp_path / "file").write_bytes(source)
        return images.deidentify(tmp_path / "file", "patient-1", hospital)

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


@pytest.mark.parametrize("implicit", [False, True])
def test_a_canary_in_every_attribute_of_the_profile_survives_nowhere(scan, clean, implicit):
    inner = Dataset()
    inner.DerivationCodeSequence = [plant(Dataset())]
    plant(scan).SharedFunctionalGroupsSequence = [inner]
    # With another name than the canary, only the profile can be what removes it.
    scan.PatientName = scan.PatientID = scan.AccessionNumber = "somebody"
    if implicit:
        scan.file_meta.TransferSyntaxUID = ImplicitVRLittleEndian
    output = parsed(clean(scan))
    assert output.PixelData == scan.PixelData
    assert output.SharedFunctionalGroupsSequence[0].DerivationCodeSequence
    del output.PixelData
    output.save_as(header := io.BytesIO())
    for canary in b"CANARY", b"1977", b"077Y", b"somebody":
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


@pytest.mark.parametrize("format", ["JPEG", "PNG", "DICOM", "GIF"])
def test_a_damaged_or_foreign_file_is_refused(scans, clean, format):
    dicom = (scans.root / scans.sources[0].file).read_bytes()
    whole = dicom if format == "DICOM" else saved(images.render(dicom), format)
    with pytest.raises(BadInput):
        clean(whole[: len(whole) * 2 // 3])


def test_a_picture_past_the_limit_is_refused(clean):
    with pytest.raises(BadInput, match="limit"):
        clean(saved(Image.new("1", (9000, 9000)), "PNG"))


def outcomes(paths):
    """Each file either shows the same picture after de-identification, or is refused."""
    read = []
    for path in paths:
        try:
            output = images.deidentify(path, "patient-1", HOSPITAL)
        except BadInput:
            continue
        assert images.render(output).tobytes() == images.render(path.read_bytes()).tobytes()
        assert not any(element.is_private for element in parsed(output).iterall())
        read.append(path.name)
    return read


def test_pydicoms_own_files_are_read_or_refused():
    read = outcomes(Path(pydicom.__file__).parent.glob("data/test_files/*.dcm"))
    expected = "CT_small MR_small_bigendian MR_small_implicit MR_small_RLE JPEG2000 image_dfl"
    assert {f"{name}.dcm" for name in expected.split()} <= set(read)


def test_real_files_in_many_transfer_syntaxes_are_read(real_data):
    paths = list(real_data.glob("dicom/*.dcm"))
    # Lossless JPEG has no decoder among the dependencies.
    assert {path.name for path in paths} - set(outcomes(paths)) == {"JPEG-LL.dcm"}
