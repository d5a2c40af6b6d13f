import csv
import gzip
import io
import uuid
import warnings
import zipfile
from decimal import Decimal

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet
import pytest
import scipy.sparse as sp

from fastlr import load_table
from fastlr.io.tables import delimited, parquet
from fastlr.io.tables.reader import TableReader

CLEAN = 'age,town,fee,paid\n30,Oslo,1.5,yes\n,"Rome, IT",1200.25,no\n50,Oslo,-3,yes\n40,,0,no\n'
NAMES = ["age", "age is missing", "town=oslo", "town=rome, it", "town=", "fee"]
MATRIX = [[30, 0, 1, 0, 0, 1.5], [40, 1, 0, 1, 0, 1200.25], [50, 0, 1, 0, 0, -3], [40, 0, 0, 0, 1, 0]]
SEMICOLONS = CLEAN.replace(",", ";").replace("Rome;", "Rome,")


def read(text, target="paid", **options):
    X, y, schema = load_table(io.BytesIO(text.encode() if isinstance(text, str) else text), target, **options)
    return X.toarray() if sp.issparse(X) else X, y, schema


def numbers(*cells, separator=";", **options):
    text = f"x{separator}paid\n" + "".join(f"{cell}{separator}1\n" for cell in cells)
    return read(text, **options)[0][:, 0].tolist()


def zipped(members):
    with zipfile.ZipFile(content := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, text in members.items():
            archive.writestr(name, text)
    return content.getvalue()


@pytest.fixture
def small_parts(monkeypatch):
    monkeypatch.setattr(delimited, "HEAD_CHARACTERS", 300)
    monkeypatch.setattr(delimited, "PIECE_CHARACTERS", 100)
    monkeypatch.setattr(parquet, "PART_CELLS", 200)


SAVED_FORMS = {
    "clean": CLEAN,
    "windows": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": CLEAN.replace("\n", "\r", 2).rstrip(),
    "tabs": SEMICOLONS.replace(";", "\t"),
    "decimal commas": SEMICOLONS.replace(".", ",").replace("1200", "1.200"),
    "currency": CLEAN.replace("1200.25", '"$1,200.25"'),
    "separator line": "sep=;\n" + SEMICOLONS,
    "titles": "Fees paid,,,\nLabel,paid\n\n" + CLEAN,
    "empty rows": CLEAN.replace("\n50", "\n  \n\n50") + ",,,\n,,,\n",
    "unnamed column": CLEAN.replace("\n", ",\n"),
    "case and spaces": CLEAN.replace("50,Oslo,-3,yes", " 50.0, OSLO , -3 , yes").replace("paid", "Paid "),
    "missing word": CLEAN.replace("\n,", "\nN/A,"),
    "space before a quote": CLEAN.replace(',"', ', "'),
    "separator after each row": CLEAN.replace("s\n", "s,\n").replace("o\n", "o,\n"),
    "dos": CLEAN + "\x1a",
    "gzip": gzip.compress(CLEAN.encode()),
    "zip": zipped({"data/": "", "data/fees.csv": CLEAN, "__MACOSX/data/._fees.csv": "\0"}),
}


@pytest.mark.parametrize("form", SAVED_FORMS)
def test_every_way_of_saving_a_table_gives_the_same_features(form):
    X, y, schema = read(SAVED_FORMS[form])
    assert schema.feature_names() == NAMES
    assert X.tolist() == MATRIX
    assert y.tolist() == ["yes", "no", "yes", "no"]


@pytest.mark.parametrize("encoding", ["cp1252", "utf-16"])
def test_other_encodings_must_be_named(encoding):
    text = CLEAN.replace("Oslo", "Malmö").encode(encoding)
    with pytest.raises(ValueError, match=f"--encoding {encoding}"):
        read(text)
    assert "town=malmö" in read(text, encoding=encoding)[2].feature_names()


@pytest.mark.parametrize("keep", [True, False])
@pytest.mark.parametrize("suffix", ["csv", "parquet"])
def test_parts_of_a_large_file_add_up_to_what_pandas_reads(tmp_path, small_parts, suffix, keep):
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"x": rng.normal(size=300), "c": rng.choice(["a\nb", 'q"', "7"], 300)})
    frame["y"] = rng.integers(3, size=300)
    frame.to_csv(tmp_path / "plain.csv", index=False)
    frame.to_parquet(tmp_path / "plain.parquet")
    path = (tmp_path / f"plain.{suffix}").rename(tmp_path / f"it's [1].{suffix}")
    reader = TableReader(path)
    reader.learn("y", keep=keep)
    X, y = reader.read()
    assert np.array_equal(X.toarray(), pd.get_dummies(frame[["x", "c"]]).to_numpy(float))
    assert np.array_equal(y, frame["y"])


@pytest.mark.parametrize("separator", ",;\t|")
def test_random_tables_with_separators_in_their_cells_read_back(separator):
    rng = np.random.default_rng(0)
    names, words = (
        ["x", "weight, kg", "a;b", "it's", "#n"],
        ["a", "b, c, d", "e;f", 'g "h"', "i|j", "#k", "'l'", "m\nn"],
    )
    for _ in range(8):
        header = [*rng.choice(names, rng.integers(1, 4), replace=False).tolist(), "paid"]
        rows = rng.choice(words, (rng.integers(1, 8), len(header))).tolist()
        csv.writer(text := io.StringIO(), delimiter=separator).writerows([header, *rows])
        X, _, schema = read(text.getvalue())
        found = [[schema.feature_names()[place] for place in np.flatnonzero(row)] for row in X]
        assert found == [
            [f"{name}={' '.join(cell.split())}" for name, cell in zip(header[:-1], row, strict=False)]
            for row in rows
        ]


def test_later_files_are_matched_by_name_and_may_hold_new_categories():
    schema = read(CLEAN)[2]
    with pytest.warns(UserWarning, match="not seen in training: 1 in 'town'"):
        X, y, _ = read("FEE;note;Town;Age\n2,5;x;Paris;\n1;y;oslo;20\n", None, schema=schema)
    assert X.tolist() == [[40, 1, 0, 0, 0, 2.5], [20, 0, 1, 0, 0, 1]]
    assert y is None


def test_options_choose_categories_and_drop_columns():
    _, _, schema = read(CLEAN, categorical=["AGE"], drop=["town"])
    assert schema.feature_names() == ["age=30", "age=40", "age=50", "age=", "fee"]


def test_identifiers_that_resemble_numbers_stay_distinct():
    assert read("id,paid\n1_11,1\n11_1,0\n")[2].feature_names() == ["id=11_1", "id=1_11"]
    _, _, schema = read("id,paid\n9007199254740992,1\n9007199254740993,0\n", categorical=["id"])
    assert len(schema.feature_names()) == 2


def test_a_stray_word_among_numbers_is_an_error_unless_it_means_missing():
    cells = [*range(19), "unknown"]
    with pytest.raises(ValueError, match="data row 20: column 'x' holds numbers, but this cell is 'unknown'"):
        numbers(*cells)
    with pytest.raises(ValueError, match="'unknown'"):
        numbers(*cells, *["unknown"] * 100)
    assert numbers(*cells, missing=["Unknown"])[-1] == 9


def test_an_ambiguous_comma_is_never_guessed():
    with pytest.raises(ValueError, match="decimals or thousands"):
        numbers("1,234", "5")
    with pytest.raises(ValueError, match="decimal must be"):
        numbers("1,234", "5", decimal="comma")
    assert numbers("1,234", "5", decimal=",") == [1.234, 5]
    assert numbers("1,234", "0,5") == [1.234, 0.5]
    assert numbers("1.234", "0,5") == [1234, 0.5]
    assert numbers('"0,5"', "2", separator=",") == [0.5, 2]
    assert numbers('"1,234"', "50%", separator=",") == [1234, 0.5]


def test_measurements_with_units_draw_a_warning():
    with pytest.warns(UserWarning, match="became 150 categories"):
        numbers(*[f"{weight % 150} kg" for weight in range(450)])


def test_labels_that_differ_only_in_case_are_merged_with_a_warning():
    with pytest.warns(UserWarning, match="'Yes' and 'YES' count as one"):
        assert read("x,paid\n1,Yes\n2,no\n3,YES\n")[1].tolist() == ["Yes", "no", "Yes"]


def test_rows_without_a_label_are_left_out_and_counted():
    with pytest.warns(UserWarning, match="left out 1 row"):
        X, _, _ = read(CLEAN.replace("paid\n", "paid\nyears,,EUR,\n"))
    assert X.tolist() == MATRIX
    with pytest.warns(UserWarning, match="left out 1 row"):
        assert read("x,paid\n1,+1\n2,NA\n3,-1.0\n")[1].tolist() == [1, -1]
    with warnings.catch_warnings(action="error"):
        assert read("x,paid\n1,None\n2,Some\n")[1].tolist() == ["None", "Some"]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        ("age,paid\n", "no rows"),
        ("paid\n1\n0\n", "no column to learn from"),
        (CLEAN.replace("paid", "payd"), "no column named 'paid'; did you mean 'payd'"),
        (CLEAN.replace("fee", "age"), "2 columns named 'age'"),
        ("Title\n" + CLEAN + "1,2\n", "line 7: the header has 4 cells, and this row has 2"),
        (CLEAN + '1,"x,2,no\n', "line 6: .*unterminated quote"),
        (CLEAN + '1,x,2,"no\n2,y,3,yes\n', "line 6: .*unterminated quote"),
        (CLEAN + '1,x,2,"no\n2,y,3,"yes\n', "line 6: .*unterminated quote"),
        (CLEAN + '1,x,2,"no', "line 6: .*unterminated quote"),
        (zipped({"a.csv": CLEAN, "b.csv": CLEAN}), "holds 2 files"),
        (zipped({"[Content_Types].xml": "", "xl/workbook.xml": ""}), "workbook.*save it as 'CSV UTF-8'"),
        (zipped({"a.csv": CLEAN})[:-30], "cannot be read"),
        (b"\x28\xb5\x2f\xfd\0\0", "Zstandard"),
        (b"PAR1\x15broken", "cannot be read as a table"),
    ],
)
def test_faults_name_their_cause(text, message):
    with pytest.raises(ValueError, match=message):
        read(text)


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("age,town,paid\n1,x,no\n", "no column named 'fee'"),
        ("age,town,fee,paid\n1,Oslo,free,no\n", "data row 1: column 'fee' holds numbers"),
    ],
)
def test_a_later_file_that_does_not_fit_the_schema_is_refused(text, message):
    with pytest.raises(ValueError, match=message):
        read(text, schema=read(CLEAN)[2])


def test_drop_first_leaves_out_each_reference_category():
    X, _, schema = read(CLEAN, drop_first=True)
    assert schema.feature_names() == NAMES[:2] + NAMES[3:]
    assert X.tolist() == np.delete(MATRIX, 2, axis=1).tolist()


def test_options_beside_a_schema_are_honoured_or_refused():
    schema = read(CLEAN)[2]
    X, _, _ = read("age,town,fee\nUnknown,Oslo,1\n", None, schema=schema, missing="unknown")
    assert X.tolist() == [[40, 1, 1, 0, 0, 1]]
    with pytest.raises(TypeError, match="fixes the columns"):
        read(CLEAN, schema=schema, drop="age")


def test_a_fault_far_down_a_file_names_its_line(small_parts):
    with pytest.raises(ValueError, match="line 1002: the header has 3 cells, and this row has 4"):
        read("x,note,paid\n" + '1,"a\nb",0\n\n2,c,1\n' * 250 + "1,2,3,4\n1,d,0\n")


def test_cells_unlike_those_of_the_first_rows_are_read_alike(small_parts):
    text = "x;code;paid\n" + "1,5;7;0\n2,5;8;1\n" * 200 + "NA;none of these;0\n1.000,5;7,0;1\n" * 100
    X, _, schema = read(text)
    assert schema.feature_names() == ["x", "x is missing", "code=7", "code=8", "code=none of these"]
    assert X[[0, 1, -2, -1]].tolist() == [
        [1.5, 0, 1, 0, 0],
        [2.5, 0, 0, 1, 0],
        [201.7, 1, 0, 0, 1],
        [1000.5, 0, 1, 0, 0],
    ]
    with pytest.raises(ValueError, match="data row 401: column 'x' holds numbers, but this cell is 'inf'"):
        numbers(*range(400), "inf")


def test_a_blank_line_in_a_single_column_is_an_empty_cell(small_parts):
    schema = read("x,paid\n1,0\n3,1\n")[2]
    assert (
        read("x\n" + "1\n\n\n5\n" * 200 + "\n\n", None, schema=schema)[0].ravel().tolist()
        == [1, 2, 2, 5] * 200
    )


def test_parquet_columns_of_every_type_read_as_their_text_does():
    frame = pd.DataFrame(
        {
            "small": pd.array([1, None, 3], "Int8"),
            "large": np.array([2**40 + 1, 2, 3], np.uint64),
            "single": np.array([0.5, np.nan, 2], np.float32),
            "exact": [Decimal("1.10"), Decimal("2.20"), None],
            "flag": [True, False, None],
            "kind": pd.Categorical(["a", None, "b"]),
            "time": pd.to_datetime(["2020-01-02 03:00:00"] * 2 + ["2021-01-02 03:00:10"]),
            "nothing": None,
            "paid": [1.0, 0.0, 1.0],
        },
        index=[7, 3, 4],
    )
    X, y, schema = read(frame.to_parquet())
    expected, labels, from_text = read(frame.to_csv())
    assert (X.tolist(), y.tolist(), schema) == (expected.tolist(), labels.tolist(), from_text)
    with pytest.raises(ValueError, match="column 'lists' holds several values"):
        read(frame.assign(lists=[[1], [2], []]).to_parquet())


@pytest.mark.parametrize(("label", "classes"), [("1", [0, 1]), ("some", ["0", "None", "some"])])
def test_a_mark_of_absence_means_the_same_in_every_part_of_the_labels(small_parts, label, classes):
    text = "x,paid\n" + "1,None\n" * 400 + "2,0\n" * 400 + "1,None\n" + f"3,{label}\n" + "1,None\n" * 400
    with warnings.catch_warnings(action="ignore"):
        _, y, _ = read(text)
    assert np.unique(y).tolist() == classes
    assert len(y) == (1202 if "None" in classes else 401)


def test_long_identifiers_are_never_rounded_into_one_category(small_parts):
    text = "id,paid\n" + "9007199254740992,1\n9007199254740993,0\n" * 100 + "a,1\n" * 100
    with pytest.raises(ValueError, match="too long to tell apart"):
        read(text)
    assert len(read(text, categorical="id")[2].feature_names()) == 3


@pytest.mark.parametrize("blank", ["", "NA"])  # which makes the column go through its text
def test_a_number_can_mean_missing(blank):
    text = f"x;town;paid\n1,5;a;0\n-999;-999;1\n{blank};b;0\n-999,0;a;1\n9,9;b;0\n2,5;a;0\n"
    X, _, schema = read(text, missing=["-999", "9,9"])
    assert schema.feature_names() == ["x", "x is missing", "town=-999", "town=a", "town=b"]
    assert X[:, :2].tolist() == [[1.5, 0], *[[2, 1]] * 4, [2.5, 0]]
    assert read(text, None, schema=schema)[0].tolist() == X.tolist()
    assert read("x,town\n7,a\n", None, schema=schema, missing="7")[0][0, :2].tolist() == [2, 1]


def test_nan_is_an_empty_cell_wherever_it_stands(small_parts):
    for cells in (["-nan", *[1] * 400], [*[1] * 400, "-nan"]):
        assert set(numbers(*cells)) == {1}
    schema = read("code,paid\n1,0\n,1\n", categorical="code")[2]
    assert read("code\nNaN\n", None, schema=schema)[0].tolist() == [[0, 1]]


def test_parquet_times_and_uuids_keep_the_spellings_that_stored_models_have():
    def names(column):
        pyarrow.parquet.write_table(pa.table({"c": column, "paid": [0, 1]}), content := io.BytesIO())
        return read(content.getvalue())[2].feature_names()

    for unit, zone in (("ms", "UTC"), ("ns", "Europe/Oslo")):
        times = pa.array([1500, None], pa.timestamp("ms", zone)).cast(pa.timestamp(unit, zone))
        assert names(times) == ["c=1970-01-01 00:00:01.5+00", "c="]
    identifier = uuid.UUID(int=2**127 + 200)
    assert names(pa.array([identifier.bytes, None], pa.uuid())) == [f"c={identifier}", "c="]
    with pytest.raises(ValueError, match="column 'c' holds binary, which is not text"):
        names([b"\xff", b"a"])


def test_infinity_can_mean_missing_however_far_down_it_stands(small_parts):
    assert set(numbers(*[1] * 400, "Infinity", "-Infinity", missing=["Infinity", "-Infinity"])) == {1}


@pytest.mark.parametrize(
    "text", [",n,paid\n0,a,owed\n1,b,paid\n2,a,owed\n", "n\tpaid\na\t0\nb,paid\t\nb\t1\na\t0\n"]
)
def test_a_cell_that_spells_the_target_does_not_make_its_row_the_header(text):
    with warnings.catch_warnings(action="ignore"):
        X, _, schema = read(text)
    assert (schema.feature_names(), X.tolist()) == (["n=a", "n=b"], [[1, 0], [0, 1], [1, 0]])
