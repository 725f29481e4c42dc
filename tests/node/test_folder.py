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
        ("img/b.png,tumour,,test", "`patient` column"),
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
    assert str(problem) == "img/b.png: It has no row in labels.csv."


@pytest.mark.parametrize(
    ("labels", "reason"),
    [
        (CLEAN.replace(",7,", ",007,"), "on one side"),
        (CLEAN.replace("007", "p1").replace(",7,", ",P1,"), "letter case"),
        (CLEAN + "img/a.png,tumour,007,train", "another label"),
        (CLEAN.replace("split", "Label"), "either could be the label"),
        (CLEAN.replace("label", "finding"), "no header row"),
        (CLEAN.replace("patient", "age"), "`patient` column"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN.replace("normal", '"normal'), "line"),
        ("", "no header row"),
    ],
)
def test_an_ambiguous_file_is_refused_with_its_cause(read, labels, reason):
    with pytest.raises(BadInput, match=reason):
        read(labels)


def test_dicom_files_name_their_own_patients(scans):
    assert len(scans.patients) == 75
    assert all(source.file.startswith(source.patient) for source in scans.sources)
