import shutil
from pathlib import Path

import openpyxl
import pydicom
import pytest

from coprime import BadInput, read_folder

CLEAN = "file,label,patient,split\nimg/a.png,normal,007,train\nimg/b.png,tumour,7,test\n"


@pytest.fixture
def read(tmp_path):
    (tmp_path / "img").mkdir()
    for name in "ab":
        (tmp_path / "img" / f"{name}.png").write_bytes(b"\x89PNG\r\n\x1a\n")

    def read(labels):
        (tmp_path / "labels.csv").write_bytes(
            labels if isinstance(labels, bytes) else labels.encode()
        )
        return read_folder(tmp_path)

    return read


def test_ids_are_text_so_007_and_7_are_two_patients(read):
    folder = read(CLEAN)
    assert folder.patients == {"007": "train", "7": "test"}
    assert (folder.classes, folder.problems) == (["normal", "tumour"], ())


@pytest.mark.parametrize(
    "saved",
    [
        "\ufeff" + CLEAN,
        CLEAN.replace(",", ";"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " , "),
        CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace("\n", ",,\n,,,,\n\n"),
        CLEAN.replace("file,label,patient", 'File Name,"Label ",Patient_ID'),
        CLEAN.replace("img/", ".\\IMG\\"),
        CLEAN.replace("normal", "NORMAL").replace("test", "Test"),
        "Chest study; January, final\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        CLEAN + CLEAN,
    ],
)
def test_a_file_as_people_save_it_reads_like_the_clean_one(read, saved):
    assert read(saved) == read(CLEAN)


@pytest.mark.parametrize(
    ("row", "reason"),
    [
        ("img/c.png,tumour,7,test", "no file img/c.png"),
        ("../labels.csv,tumour,7,test", "outside the folder"),
        ("img/b.png,,7,test", "needs a label"),
        ("img/b.png,tumour,7,tset", "'tset'"),
        ("img/b.png,tumour,large,7,test", "more cells"),
    ],
)
def test_a_bad_row_is_named_and_stops_no_other(read, row, reason):
    folder = read(CLEAN.rpartition("img/b")[0] + row)
    assert [source.file for source in folder.sources] == ["img/a.png"]
    assert folder.problems[0].where == "labels.csv, line 3"
    assert reason in folder.problems[0].what


def test_an_image_with_no_row_is_not_dropped_in_silence(read):
    (problem,) = read(CLEAN.rpartition("img/b")[0]).problems
    assert str(problem) == "img/b.png: It has no row in labels.csv. Add one."


@pytest.mark.parametrize(
    ("labels", "reason"),
    [
        (CLEAN.replace(",7,", ",007,"), "on one side"),
        (CLEAN.replace("007", "p1").replace(",7,", ",P1,"), "letter case"),
        (CLEAN + "img/a.png,tumour,007,train", "another label"),
        (CLEAN.replace("split", "Label"), "either could be the label"),
        (CLEAN.replace("label", "finding"), "no header row"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        ("", "no header row"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_cause(read, labels, reason):
    with pytest.raises(BadInput, match=reason):
        read(labels)


def test_dicom_files_name_their_own_patients(scans):
    assert len(scans.patients) == 75
    assert all(source.file.startswith(source.patient) for source in scans.sources)


def test_pictures_need_a_patient_or_the_word_that_each_is_of_another(read, tmp_path):
    folder = read("file,label\nimg/a.png,x\nimg/b.png,y\n")
    assert not folder.sources
    assert all("--one-image-per-patient" in problem.what for problem in folder.problems)
    (tmp_path / "img" / "b.png").write_bytes(b"\x89PNG\r\n\x1a\n other")
    assert len(read_folder(tmp_path, one_image_per_patient=True).patients) == 2


def test_a_quote_that_never_closes_swallows_no_row_in_silence(read):
    folder = read(CLEAN.replace("normal", '"normal'))
    assert (folder.sources, len(folder.problems)) == ((), 2)


def test_a_workbook_reads_like_the_csv_and_shows_numbers_as_the_sheet_does(read, tmp_path):
    expected = read(CLEAN).sources
    book = openpyxl.Workbook()
    book.active.append(["Read me first"])
    sheet = book.create_sheet("Cases")
    for row in ["Cases"], [], ["File", "Label ", "Patient ID"], ["img/a.png", "Normal", 7]:
        sheet.append(row)
    sheet["C4"].number_format = "000"
    sheet.append(["img\\b.png", "tumour", 7.0])
    book.save(tmp_path / "Labels.xlsx")
    with pytest.raises(BadInput, match="has both"):
        read_folder(tmp_path)
    (tmp_path / "labels.csv").unlink()
    assert read_folder(tmp_path).sources == expected
    book.copy_worksheet(sheet)
    book.save(tmp_path / "Labels.xlsx")
    with pytest.raises(BadInput, match="Cases and Cases Copy"):
        read_folder(tmp_path)
    (tmp_path / "Labels.xlsx").write_text(CLEAN)
    with pytest.raises(BadInput, match="not a readable workbook"):
        read_folder(tmp_path)


@pytest.fixture
def export(scans, tmp_path):
    """Four patients in two folders, with no extensions. Each has a CR and a DX of one study."""
    dataset = pydicom.dcmread(scans.root / scans.sources[0].file)
    for patient in range(4):
        for series, (modality, view) in enumerate([("CR", "AP"), ("DX", "PA")]):
            dataset.PatientID, dataset.AccessionNumber = f"00{patient}", f"A{patient}"
            dataset.StudyInstanceUID = f"1.2.{patient}"
            dataset.SeriesInstanceUID = f"1.2.{patient}.{series}"
            dataset.Modality, dataset.ViewPosition = modality, view
            (folder := tmp_path / "export" / ["Clear", "Lesion"][patient % 2]).mkdir(
                parents=True, exist_ok=True
            )
            dataset.save_as(folder / f"IM{patient}{series}")
    return tmp_path / "export"


@pytest.mark.parametrize(
    ("rows", "labelled"),
    [
        ("PatientID,label\n001,x\n1,y", ["IM10", "IM11"]),
        ("Accession Number,label\nA1,x\nA9,y", ["IM10", "IM11"]),
        ("StudyInstanceUID,patient,label\n1.2.1,001,x\n9,9,y", ["IM10", "IM11"]),
        ("series,study,label\n1.2.1.1,1.2.1,x\n9,9,y", ["IM11"]),
    ],
)
def test_dicom_is_labelled_by_its_own_numbers_and_the_rest_wait(export, rows, labelled):
    (export / "labels.csv").write_text(rows)
    folder = read_folder(export)
    assert [Path(source.file).name for source in folder.sources if source.label] == labelled
    assert (len(folder.sources), folder.classes) == (8, ["x"])
    assert [(p.where, "No image has" in p.what) for p in folder.problems] == [
        ("labels.csv, line 3", True)
    ]


def test_a_row_that_fits_two_patients_is_refused(export):
    dataset = pydicom.dcmread(export / "Clear" / "IM00")
    dataset.AccessionNumber = "A1"
    dataset.save_as(export / "Clear" / "IM00")
    (export / "labels.csv").write_text("accession,label\nA1,x")
    with pytest.raises(BadInput, match="images of 2 patients have the accession A1"):
        read_folder(export)


def test_folders_are_classes_unless_they_might_be_patients(export):
    assert read_folder(export).classes == ["clear", "lesion"]
    (export / "Wren_Jo").mkdir()
    shutil.copy(export / "Clear" / "IM00", export / "Wren_Jo")
    assert (read_folder(export).classes, len(read_folder(export).sources)) == ([], 9)
    assert "wren_jo" in read_folder(export, class_folders=True).classes


def test_train_and_test_folders_above_the_classes_give_the_split(export, tmp_path):
    for path in export.glob("*/IM*"):
        side = "test" if path.name[2] in "01" else "train"
        (target := tmp_path / "sides" / side / path.parent.name).mkdir(parents=True, exist_ok=True)
        shutil.copy(path, target)
    folder = read_folder(tmp_path / "sides")
    assert folder.patients == {"000": "test", "001": "test", "002": "train", "003": "train"}
    assert folder.classes == ["clear", "lesion"]


def test_filters_keep_only_the_wanted_modality_and_view(export):
    for wanted, kept in [
        ({"modalities": ["dx"]}, 4),
        ({"views": ["AP", "PA"]}, 8),
        ({"modalities": ["DX"], "views": ["AP"]}, 0),
    ]:
        folder = read_folder(export, **wanted)
        assert (len(folder.sources), folder.filtered, folder.problems) == (kept, 8 - kept, ())


def test_a_dicomdir_tree_is_read_without_its_index_or_its_folders_names(tmp_path):
    source = Path(pydicom.__file__).parent / "data" / "test_files" / "dicomdirtests"
    for name in "77654033", "98892001", "98892003":
        shutil.copytree(source / name, tmp_path / name)
    shutil.copy(source / "DICOMDIR", tmp_path)
    folder = read_folder(tmp_path)
    assert (len(folder.sources), len(folder.patients), folder.classes, folder.problems) == (
        31,
        2,
        [],
        (),
    )
