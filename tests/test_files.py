"""A file gives the clean table, or a message that names the option that makes it do so."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from super_dummy.data.files import read_table

CLEAN = pd.DataFrame({"z": [1, 0, 1], "y": [1234.5, np.nan, -0.25], "town": ["Köln", "Bonn", "Bonn"]})
TEXT = "z,y,town\n1,1234.5,Köln\n0,,Bonn\n1,-0.25,Bonn\n"
EUROPEAN = TEXT.replace(",", ";").replace(".", ",")


def read(tmp_path, content, name="trial.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_table(tmp_path / name, **options)


def assert_clean(table):
    pd.testing.assert_frame_equal(table.reset_index(drop=True)[list(CLEAN)], CLEAN, check_dtype=False)


@pytest.mark.parametrize(
    "content",
    [
        "\ufeff" + TEXT,
        TEXT.replace("\n", "\r\n"),
        "\n" + TEXT.replace("\n", "\n\n,,\n"),
        TEXT.replace("\n", ",,\n"),
        TEXT.replace(",", " , "),
        TEXT.replace("z,y,town", "Z, Y ,TOWN"),
        TEXT.replace("-", "−"),
        *(TEXT.replace(",,", f",{mark},") for mark in [".", "NA", "n/a", "#N/A", ".a"]),
    ],
)
def test_forms_with_one_reading(tmp_path, content):
    assert_clean(read(tmp_path, content, columns=list(CLEAN)))


@pytest.mark.parametrize(
    ("content", "cure", "options"),
    [
        (TEXT.replace(",", ";"), "--separator ';'", {"separator": ";"}),
        (TEXT.replace(",", "\t"), "--separator tab", {"separator": "tab"}),
        (EUROPEAN, "--separator ';'", {"separator": ";", "decimal": ","}),
        (TEXT.replace("1234.5", '"1,234.5"'), "--thousands", {"thousands": ","}),
        (TEXT.encode("cp1252"), "--encoding cp1252", {"encoding": "cp1252"}),
        (TEXT.encode("utf-16"), "--encoding utf-16", {"encoding": "utf-16"}),
        ("My trial\n\n" + TEXT, "--header-row 3", {"header_row": 3}),
        ("My trial,,\n" + TEXT, "--header-row", {"header_row": 2}),
        (TEXT + "Total,1234.25,\n", "--footer-rows 1", {"footer_rows": 1}),
        (TEXT.replace(",,", ",#DIV/0!,"), "--missing", {"missing": ["#DIV/0!"]}),
        (TEXT.replace(",,", ",refused,"), "row 2 has 'refused'.*--missing", {"missing": ["refused"]}),
    ],
)
def test_refusals_name_the_cure(tmp_path, content, cure, options):
    with pytest.raises(ValueError, match=cure):
        read(tmp_path, content)
    assert_clean(read(tmp_path, content, **options))


@pytest.mark.parametrize("cell", ["$5", "5%", "(5)", "<5", "5 000", "#DIV/0!"])
def test_numbers_never_become_categories(tmp_path, cell):
    content = f"x,y\n1,1\n2,1\n{cell},1\n"
    with pytest.raises(ValueError, match="'x' holds numbers, but row 3"):
        read(tmp_path, content)
    assert read(tmp_path, content, columns=["y"]).y.sum() == 3
    assert read(tmp_path, content, categorical=["x"]).x.tolist() == ["1", "2", cell]


def test_ambiguous_points_and_dates(tmp_path):
    with pytest.raises(ValueError, match="two ways"):
        read(tmp_path, "x;y\n1.234;1\n987;0\n", separator=";")
    assert read(tmp_path, "x;y\n1.234;1\n", separator=";", decimal=",", thousands=".").x[1] == 1234
    with pytest.raises(ValueError, match="--date-format"):
        read(tmp_path, "day,y\n01/02/2024,1\n")
    assert read(tmp_path, "day,y\n01/02/2024,1\n", date_format="%d/%m/%Y").day[1].month == 2
    assert read(tmp_path, "day,y\n2024-02-01,1\n,2\n").day[1].month == 2


def test_ids_do_not_merge(tmp_path):
    content = "a,b\n1.1,12345678901234567890123\n1.10,12345678901234567890124\n"
    assert read(tmp_path, content, categorical=["a", "b"]).nunique().tolist() == [2, 2]


@pytest.mark.parametrize("ending", ["xlsx", "parquet", "dta", "csv.gz", "csv.xz"])
def test_formats_whole_and_cut_off(tmp_path, ending):
    path = tmp_path / f"trial.{ending}"
    writer = {"xlsx": CLEAN.to_excel, "parquet": CLEAN.to_parquet, "dta": CLEAN.to_stata}
    writer.get(ending, CLEAN.to_csv)(path)
    assert_clean(read_table(path))
    for broken in [path.read_bytes()[:60], TEXT]:
        with pytest.raises(ValueError, match="damaged"):
            read(tmp_path, broken, path.name)


def test_sheets(tmp_path):
    with pd.ExcelWriter(tmp_path / "trial.xlsx") as book:
        CLEAN.head(1).to_excel(book, sheet_name="pilot")
        CLEAN.to_excel(book, sheet_name="main", startrow=2, startcol=1, index=False)
    with pytest.raises(ValueError, match=r"pilot.*main.*--sheet"):
        read_table(tmp_path / "trial.xlsx")
    assert_clean(read_table(tmp_path / "trial.xlsx", sheet="main"))


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("", "no rows"),
        ("z,y\n", "no rows"),
        ("1,2\n3,4\n", "column names"),
        ("y,y\n1,2\n", "2 columns named"),
    ],
)
def test_files_with_no_table(tmp_path, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path, content)


def test_spreadsheet_errors_are_not_taken_for_dropouts(tmp_path):
    CLEAN.assign(y=[1234.5, "#DIV/0!", -0.25]).to_excel(tmp_path / "trial.xlsx", index=False)
    with pytest.raises(ValueError, match="row 2 has '#ERROR'"):
        read_table(tmp_path / "trial.xlsx")
    assert_clean(read_table(tmp_path / "trial.xlsx", missing=["#ERROR"]))


def test_odd_spaces_make_no_new_level(tmp_path):
    assert read(tmp_path, "town,y\nSão Paulo,1\nSão\u00a0Paulo,2\nSão  Paulo,3\n").town.nunique() == 1


@settings(derandomize=True, database=None, deadline=None, max_examples=30)
@given(st.lists(st.floats(allow_nan=False, allow_infinity=False), min_size=1), st.sampled_from(".,"))
def test_numbers_come_back_exactly(tmp_path_factory, values, decimal):
    content = pd.DataFrame({"x": values, "y": 1}).to_csv(sep=";", decimal=decimal, index=False)
    table = read(tmp_path_factory.mktemp("numbers"), content, separator=";", decimal=decimal)
    np.testing.assert_array_equal(table.x, values)


def test_a_text_file_past_the_limit_is_refused(tmp_path, monkeypatch):
    monkeypatch.setattr("super_dummy.data.files.MAX_TEXT_BYTES", 10)
    with pytest.raises(ValueError, match="Save it as Parquet"):
        read(tmp_path, TEXT)
