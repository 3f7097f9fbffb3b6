"""A file gives the clean table, or a message that names the option that makes it do so."""

import gzip
import zipfile
from decimal import Decimal

import numpy as np
import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pyreadstat
import pytest
import rdata
import xlwt
from hypothesis import given, settings
from hypothesis import strategies as st

from super_dummy.files.tables import read_table
from super_dummy.report.cli import main
from super_dummy.study.columns import find_columns

CLEAN = pd.DataFrame({"z": [1, 0, 1], "y": [1234.5, np.nan, -0.25], "town": ["Köln", "Bonn", "Bonn"]})
TEXT = "z,y,town\n1,1234.5,Köln\n0,,Bonn\n1,-0.25,Bonn\n"
EUROPEAN = TEXT.replace(",", ";").replace(".", ",")


def read(tmp_path, content, name="trial.csv", **options):
    (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
    return used(read_table(tmp_path / name, **options))


def used(table):
    """Each column is judged when it is used."""
    find_columns(table, list(table), "covariates")
    return table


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
        *(TEXT.replace(",", separator) for separator in ";\t|"),
        TEXT.replace(",,", ",NA,").replace(",", " "),
        EUROPEAN,
        "sep=;\n" + EUROPEAN.replace("1234", "1.234"),
        "Trial, wave 2\n" + EUROPEAN.replace("1234", "1\u00a0234"),
        TEXT.replace("1234.5", '"1,234.5"'),
        TEXT.replace("1234.5", "１２３４.５"),
        TEXT.replace("\n", "\r"),
        TEXT.strip(),
        "My trial\n\n" + TEXT,
        "My trial,,\n" + TEXT,
        "Exported:,2024-05-08\n" + TEXT,
        "Design,Results,\n" + TEXT,
        TEXT.replace("town\n", "town\n-,kg,\n"),
        f"```csv\n{TEXT}```\n",
        TEXT + "Total,1234.25,\n",
    ],
)
def test_forms_with_one_reading(tmp_path, content):
    assert_clean(read(tmp_path, content, columns=list(CLEAN)))


@pytest.mark.parametrize(
    ("content", "cure", "options"),
    [
        (TEXT.encode("cp1252"), "--encoding cp1252", {"encoding": "cp1252"}),
        (TEXT.encode("utf-16"), "--encoding utf-16", {"encoding": "utf-16"}),
        (TEXT + "Total,17,\n", "--footer-rows 1", {"footer_rows": 1}),
        (TEXT + "Source: a survey\n", "Line 5 has 1 cells.*--footer-rows", {"footer_rows": 1}),
        (TEXT.replace(",,", ",#DIV/0!,"), "--missing", {"missing": ["#DIV/0!"]}),
        (TEXT.replace(",,", ",refused,"), "row 2 has 'refused'.*--missing", {"missing": ["refused"]}),
    ],
)
def test_refusals_name_the_cure(tmp_path, content, cure, options):
    with pytest.raises(ValueError, match=cure):
        read(tmp_path, content)
    assert_clean(read(tmp_path, content, **options))


@pytest.mark.parametrize("cell", ["$5", "5%", "(5)", "<5", "#DIV/0!"])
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
    for broken in [path.read_bytes()[:60], *[TEXT] * ("csv" not in ending)]:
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
    CLEAN.assign(y=[1234.5, "#DIV/0!", -0.25]).to_excel(
        tmp_path / "trial.xlsx", index=False, engine="openpyxl"
    )
    with pytest.raises(ValueError, match="row 2 has '#ERROR'"):
        used(read_table(tmp_path / "trial.xlsx"))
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
    monkeypatch.setattr("super_dummy.files.formats.MAX_TEXT_BYTES", 10)
    with pytest.raises(ValueError, match="Save it as Parquet"):
        read(tmp_path, TEXT)


def test_the_limits_hold_before_anything_is_unpacked(tmp_path, monkeypatch):
    CLEAN.to_excel(tmp_path / "trial.xlsx")
    CLEAN.to_parquet(tmp_path / "trial.parquet")
    CLEAN.to_stata(tmp_path / "trial.dta")
    monkeypatch.setattr("super_dummy.files.formats.MAX_TEXT_BYTES", 6000)
    packed = gzip.compress(TEXT.encode() * 1000)
    assert max(len(packed), (tmp_path / "trial.xlsx").stat().st_size) < 6000
    with pytest.raises(ValueError, match="past the limit of 2 GB"):
        read(tmp_path, packed, "trial.csv.gz")
    with pytest.raises(ValueError, match="past the limit of 2 GB"):
        read_table(tmp_path / "trial.xlsx")
    monkeypatch.setattr("super_dummy.files.frames.MAX_ROWS", 2)
    (tmp_path / "trial.csv").write_text(TEXT, encoding="utf-8")
    for ending in ("csv", "parquet", "dta"):
        with pytest.raises(ValueError, match="3 rows is past the limit"):
            read_table(tmp_path / f"trial.{ending}")


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        ("z,age,y\n0,40,1.5\n1,2.5\n1,51,0.5\n", "Line 3 has 2 cells"),
        ("z,age,y\n0,40,1.5\n1,51,0.5\n1,3", "Line 4 has 2 cells"),
        ("z,age,y\n0,40,1.5\n1,51,0,5\n1,3,2\n", "Line 3 has 4 cells"),
        ("z,age,y\n0,40,1.5\n1,51,0.5\n1,33,", "cut off"),
        ('z,y,note\n0,1,"fine\n1,2,ok\n', "quotation mark in line 2"),
        ('z,y\n0,"1,234"\n1,"987"\n', "two ways"),
        ('z,y,picks\n0,1.5,"1,2"\n1,2.5,"2,3"\n', "'picks'.*two ways"),
        ("z,day\n0,13/01/2024\n1,01/13/2024\n", "--date-format"),
        ("z,day\n0,2024-01-13\n1,2024-13-01\n1,2024-01-14\n", "row 2 has '2024-13-01'"),
    ],
)
def test_rows_and_values_that_could_be_misread_are_refused(tmp_path, content, cause):
    with pytest.raises(ValueError, match=cause):
        read(tmp_path, content)


@pytest.mark.parametrize(
    "form",
    ["%d/%m/%Y", "%m/%d/%Y", "%d.%m.%Y", "%Y/%m/%d", "%d %b %Y", "%B %d, %Y", "%d%b%Y", "%d-%m-%Y %H:%M"],
)
def test_dates_that_one_order_fits(tmp_path, form):
    days = pd.Series(pd.to_datetime(["2024-02-01", None, "2023-11-28"]))
    content = pd.DataFrame({"day": days.dt.strftime(form), "y": 1}).to_csv(index=False)
    assert read(tmp_path, content).day.tolist() == days.tolist()


def test_a_spreadsheets_dates(tmp_path):
    days = pd.to_datetime(["2024-02-01", "2023-11-28"])
    pd.DataFrame({"seen": days, "visit_date": [45323, 45258], "pay": [45323, 45258]}).to_excel(
        tmp_path / "t.xlsx"
    )
    table = read_table(tmp_path / "t.xlsx")
    assert table.seen.tolist() == table.visit_date.tolist() == list(days) and table.pay[1] == 45323


def test_cells_that_only_look_like_something_else(tmp_path):
    table = read(tmp_path, "x,region,pay_to_date\n01,NA,45000\n2.5,EU,46000\n")
    assert table.iloc[0].tolist() == [1, "NA", 45000]


def test_accountants_negatives(tmp_path):
    assert read(tmp_path, "x,y\n(1.5),1-\n(2),2-\n(3),3-\n4,4\n").sum().tolist() == [-2.5, -2]


def write_xls(frame, path):
    sheet = (book := xlwt.Workbook()).add_sheet("data")
    for i, row in enumerate([list(frame), *frame.astype(object).fillna("").to_numpy().tolist()]):
        for j, cell in enumerate(row):
            sheet.write(i, j, cell)
    book.save(path)


def write_zip(frame, path):
    with zipfile.ZipFile(path, "w") as archive:
        archive.writestr("trial.csv", frame.to_csv(index=False))


WRITERS = {
    "sav": pyreadstat.write_sav,
    "xpt": pyreadstat.write_xport,
    "rds": lambda frame, path: rdata.write_rds(path, frame.astype({"town": object})),
    "rda": lambda frame, path: rdata.write_rda(path, {"trial": frame.astype({"town": object})}),
    "xls": write_xls,
    "csv.zip": write_zip,
    "csv.bz2": lambda frame, path: frame.to_csv(path),
}


@pytest.mark.parametrize("ending", WRITERS)
def test_other_programs_files(tmp_path, ending):
    WRITERS[ending](CLEAN, str(path := tmp_path / f"trial.{ending}"))
    assert_clean(read_table(path, columns=["z", "y", "town"]))
    with pytest.raises(ValueError, match=r"damaged|no rows"):
        read(tmp_path, path.read_bytes()[:70], path.name)


def test_spss_labels_and_declared_missing_codes(tmp_path):
    frame = pd.DataFrame({"arm": [0.0, 1, 1], "age": [34.0, 999, 51]})
    labels = {"arm": {0: "Waiting", 1: "Lottery"}, "age": {999: "Refused"}}
    pyreadstat.write_sav(
        frame, str(tmp_path / "t.sav"), variable_value_labels=labels, missing_ranges={"age": [999]}
    )
    table = read_table(tmp_path / "t.sav")
    assert table.arm.tolist() == ["Waiting", "Lottery", "Lottery"] and table.age.isna().tolist() == [0, 1, 0]


def test_typed_columns_come_as_stored(tmp_path):
    stored = {"site": ["01", "1", "NA", " 1"], "id": [2**60, 2**60 + 1, None, 7]}
    pq.write_table(
        pa.table(stored | {"paid": [Decimal("0.25"), None, Decimal(1), Decimal(2)]}), tmp_path / "t.parquet"
    )
    table = read_table(tmp_path / "t.parquet")
    assert table.site.tolist() == stored["site"] and table.id.dropna().tolist() == [2**60, 2**60 + 1, 7]
    assert table.paid.dtype == float and table.paid.sum() == 3.25
    text = read(tmp_path, f"zip,id\n01234,{2**60}\n98765,\n02139,{2**60 + 1}\n")
    assert text.zip[1] == "01234" and text.id[3] == 2**60 + 1


def edited_workbook(tmp_path, **cells):
    CLEAN.to_excel(path := tmp_path / "trial.xlsx", index=False, engine="openpyxl")
    book = openpyxl.load_workbook(path)
    for place, value in cells.items():
        book.active[place] = value
    book.create_sheet("notes")["A1"] = "Checked in May"
    book.save(path)
    return path


def test_stray_cells_and_a_sheet_of_notes_are_passed_over(tmp_path):
    assert_clean(read_table(edited_workbook(tmp_path, XFD100000="x", F2="ask again")))


def test_a_formula_with_no_value_is_refused_where_it_is_read(tmp_path):
    path = edited_workbook(tmp_path, B3="=A2+1")
    with pytest.raises(ValueError, match="'y' has a formula with no stored value in row 2"):
        read_table(path)
    assert read_table(path, columns=["z"]).z.tolist() == [1, 0, 1]


def test_an_option_that_the_format_has_no_use_for(tmp_path):
    with pytest.raises(ValueError, match="--sheet has no meaning"):
        read(tmp_path, TEXT, sheet="main")


@pytest.mark.parametrize("size", [20, 1000])
@pytest.mark.parametrize(
    ("cell", "mark"), [("99,9", "99,9"), ("99,90", "99,9"), ("99,9", 99.9), ("-9,0", -9)]
)
def test_a_mark_for_missing_is_matched_by_its_value(tmp_path, size, cell, mark):
    rows = "".join(f"{cell if k % 10 == 9 else f'{k},5'};{k % 2}\n" for k in range(size))
    table = read(tmp_path, "y;z\n" + rows, missing=mark)
    assert table.y.isna().tolist() == [k % 10 == 9 for k in range(size)]


def test_a_mark_with_two_readings_takes_only_its_own_cells(tmp_path):
    table = read(tmp_path, "y;z\n1.000;1\n2,5;0\n", missing=["1.000"])
    assert table.y.isna().tolist() == [True, False] and table.z.tolist() == [1, 0]


def test_marks_in_typed_columns(tmp_path):
    stored = {"y": pa.array([99.9, 1.5], pa.float32()), "id": [2**60 + 1, -9], "tags": [[1], [2, 3]]}
    pq.write_table(pa.table(stored), tmp_path / "t.parquet")
    table = read_table(tmp_path / "t.parquet", missing=["99,9", -9])
    assert table.y.dropna().tolist() == [1.5] and table.id.dropna().tolist() == [2**60 + 1]


def with_notes(notes, place):
    rows = [[f"{k % 17}.5", str(k % 2)] for k in range(1000)]
    for k, row in enumerate(rows):
        row.insert(place, notes.get(k, "ok"))
    names = ["y", "z"]
    names.insert(place, "note")
    return "".join(",".join(row) + "\n" for row in [names, *rows])


@pytest.mark.parametrize("place", [0, 1, 2])
@pytest.mark.parametrize("start", [5, 300])
@pytest.mark.parametrize(
    "notes",
    [{0: '"see chart', 500: '"call back'}, {0: '"see chart', 40: 'grew 2"'}, {0: '"', 1: '"'}, {0: '"see'}],
)
def test_a_stray_quote_loses_no_rows(tmp_path, notes, start, place):
    content = with_notes({start + k: note for k, note in notes.items()}, place)
    with pytest.raises(ValueError, match=f"quotation mark in line {start + 2} "):
        read(tmp_path, content)


@pytest.mark.parametrize("row", [5, 300])
@pytest.mark.parametrize("note", ['grew 2"', '"Fine" she said', '"two\nlines"', '"Ill\nsore, hot, tired"'])
def test_quotes_that_take_in_no_rows(tmp_path, note, row):
    assert read(tmp_path, with_notes({row: note}, 2)).z.tolist() == [0, 1] * 500


@pytest.mark.parametrize("ending", ["csv", "xlsx"])
def test_rows_of_data_are_not_taken_for_totals_or_units(tmp_path, ending):
    frame = pd.DataFrame({"scale": ["Sleep"] * 250 + ["Total"] * 3, "y": [1, 3] * 126 + [2]})
    gaps = pd.DataFrame({"z": ["NA", 1, 0], "y": ["NA", 2, 3]})
    for stored in (frame, gaps):
        write = stored.to_csv if ending == "csv" else stored.to_excel
        write(path := tmp_path / f"t.{ending}", index=False)
        assert len(read_table(path)) == len(stored)


def test_a_parquet_folder_is_what_arrow_says_it_is(tmp_path):
    (tmp_path / "_temporary").mkdir()
    for name in ("part-0.parquet", "000001_0", "_temporary/part-2.parquet", ".part-0.parquet.crc"):
        CLEAN.to_parquet(tmp_path / name)
    assert len(read_table(tmp_path)) == len(pd.read_parquet(tmp_path)) == 6
    (tmp_path / "part-3.parquet").write_bytes(b"PAR1")
    with pytest.raises(ValueError, match="part-3"):
        read_table(tmp_path)


def test_the_first_file_of_a_folder_does_not_speak_for_the_others(tmp_path):
    pq.write_table(pa.table({"y": [1, 2], "note": [None, None]}), tmp_path / "a.parquet")
    pq.write_table(pa.table({"y": [0.5], "note": ["late"], "age": [40]}), tmp_path / "b.parquet")
    assert read_table(tmp_path, columns=["y", "note"]).y.tolist() == [1, 2, 0.5]
    with pytest.raises(ValueError, match=r"a\.parquet lacks the columns 'age'"):
        read_table(tmp_path)


def test_stata_labels_on_tagged_missing_values(tmp_path):
    frame = pd.DataFrame({"score": pd.Series([1, 2, 3, 4, 5, "a"], dtype=object)})
    labels = {"score": {1: "Not at all", 5: "Very", "a": "Refused"}}
    path = str(tmp_path / "t.dta")
    pyreadstat.write_dta(frame, path, missing_user_values={"score": ["a"]}, variable_value_labels=labels)
    for missing in ([], ["Refused"]):
        np.testing.assert_array_equal(used(read_table(path, missing=missing)).score, [1, 2, 3, 4, 5, np.nan])


def test_a_code_just_past_the_end_of_a_scale(tmp_path):
    labels = {"trust": {1: "None", 4: "Some", 7: "Complete", 8: "Don't know"}}
    pd.DataFrame({"trust": range(1, 9)}).to_stata(path := tmp_path / "t.dta", value_labels=labels)
    with pytest.raises(ValueError, match="--missing=8"):
        used(read_table(path))
    assert used(read_table(path, missing=[8])).trust.mean() == 4


def test_missing_values_from_r_are_plain(tmp_path):
    na = np.array([0x7FF00000000007A2], np.uint64).view(float)
    frames = {"trial": pd.DataFrame({"y": np.append(na, 1.0)}), "sites": pd.DataFrame({"size": [3.0]})}
    rdata.write_rda(tmp_path / "t.rda", frames)
    with np.errstate(invalid="raise"):
        doubled = 2 * read_table(tmp_path / "t.rda", columns="y").y.to_numpy()
    np.testing.assert_array_equal(doubled, [np.nan, 2])


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"footer_rows": 4}, "--footer-rows is 4"),
        ({"footer_rows": "1"}, "--footer-rows is '1'"),
        ({"header_row": "2"}, "--header-row is '2'"),
        ({"date_format": "%Q"}, "--date-format cannot"),
        ({"columns": [0]}, "no column '0'"),
    ],
)
def test_an_option_that_makes_no_sense(tmp_path, options, cause):
    CLEAN.to_parquet(tmp_path / "t.parquet")
    with pytest.raises(ValueError, match=cause):
        read_table(tmp_path / "t.parquet", **options)


def test_a_parquet_folder_may_hold_documents_but_no_other_table(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"y": [1, 2, 3], "site": ["a", "a", "b"]}).to_parquet("study", partition_cols=["site"])
    for name in ("README", "README.md", "site=a/notes.txt"):
        (tmp_path / "study" / name).write_text("About the study")
    for path in ("study", "./study/", tmp_path / "study"):
        assert read_table(path).to_dict("list") == {"y": [1, 2, 3], "site": ["a", "a", "b"]}
    (tmp_path / "study" / "late.csv").write_text("y,site\n4,b\n")
    with pytest.raises(ValueError, match=r"late\.csv"):
        read_table("study")


def test_a_thermometer_is_a_scale_although_it_has_gaps(tmp_path):
    frame = pd.DataFrame({"warmth": [0, 15, 50, 70, 100], "visits": [0, 1, 5, 30, 99]})
    labels = {"warmth": {0: "Cold", 50: "Neither", 100: "Warm"}, "visits": {0: "None", 99: "Refused"}}
    frame.to_stata(path := tmp_path / "t.dta", value_labels=labels)
    assert read_table(path, columns="warmth").warmth.mean() == 47
    with pytest.raises(ValueError, match="--missing=99"):
        read_table(path, columns="visits")


def test_na_is_north_america_among_regions(tmp_path):
    table = read(tmp_path, "y,region,named\n1,NA,NA\n2,EMEA,AMER\n3,APAC,APAC\n")
    assert list(table.region) == ["NA", "EMEA", "APAC"]
    assert list(table.named.isna()) == [True, False, False]


def test_na_among_other_two_letter_codes_must_be_settled(tmp_path):
    text = "y,response\n1,CR\n2,NA\n3,PD\n"
    with pytest.raises(ValueError, match=r"row 2 has 'NA'.*--missing=NA"):
        read(tmp_path, text)
    assert list(read(tmp_path, text, missing=["NA"]).response.isna()) == [False, True, False]
    assert list(read(tmp_path, text, categorical=["response"]).response) == ["CR", "NA", "PD"]


@pytest.mark.parametrize("labels", [("CR", "PD"), ("EU", "Home"), ("ZA", "BW"), ("EMEA", "APAC")])
def test_a_bare_na_among_quoted_labels_is_a_gap(tmp_path, labels):
    text = '"y","code"\n1,"{}"\n2,NA\n3,"{}"\n'.format(*labels)
    assert list(read(tmp_path, text).code.isna()) == [False, True, False]


def test_na_is_a_gap_where_other_columns_write_gaps_so(tmp_path):
    text = "y,state,region,country\nNA,NY,EU,ZA\n2,NA,NA,NA\n3,TX,SA,BW\n"
    table = read(tmp_path, text, categorical="country")
    assert list(table.state.isna()) == [False, True, False]
    assert table.region[2] == table.country[2] == "NA"
    with pytest.raises(ValueError, match=r"'country'.*--missing=NA"):
        read(tmp_path, text)


def test_eu_among_words_does_not_make_na_a_region(tmp_path):
    with pytest.raises(ValueError, match="--missing=NA"):
        read(tmp_path, "y,fees\n1,EU\n2,NA\n3,Home\n")
    assert list(read(tmp_path, "y,fees\nNA,EU\n2,NA\n3,Home\n").fees.isna()) == [False, True, False]


@pytest.mark.parametrize("role", ["absorb", "strata", "cluster"])
def test_the_command_makes_no_group_of_a_gap(tmp_path, capsys, role):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"y": rng.normal(size=200), "d": rng.integers(0, 2, 200)})
    frame["site"] = rng.choice(["NY", "TX", "CA", None], 200)
    command = [str(path := tmp_path / "t.csv"), "--formula", "y ~ d", f"--{role}", "site"]
    frame.to_csv(path, index=False)
    assert main(command) == 0
    clean = capsys.readouterr().out
    frame.to_csv(path, index=False, na_rep="NA")
    assert main(command) == 2
    assert "--missing=NA" in capsys.readouterr().err
    frame.assign(other=np.nan).to_csv(path, index=False, na_rep="NA")
    assert main(command) == 0
    assert capsys.readouterr().out == clean
