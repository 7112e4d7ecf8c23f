"""Tables as people, Windows and spreadsheets save them."""

import csv
import io
import json
import re
import zipfile
from datetime import datetime
from pathlib import Path

import pytest
import xlsxwriter
from hypothesis import example, given
from hypothesis import strategies as st
from openpyxl import Workbook, load_workbook
from openpyxl.utils.escape import unescape

from logitgate.batch.table_job import PromptTemplate
from logitgate.batch.tables.base import ReadOptions
from logitgate.batch.tables.json_lines import members_of
from logitgate.cli.batch import kind_of_file
from logitgate.errors import LogitgateError
from tests.grammar.strategies import values
from tests.server.batch.helpers import read_rows

ROWS = [["id", "text"], ["007", "Café, please"], ["008", 'a "b"; c'], ["009", "two\nlines"]]
TEXTS = [text for _, text in ROWS[1:]]


def as_csv(rows=ROWS, **dialect):
    csv.writer(file := io.StringIO(), **{"lineterminator": "\n", **dialect}).writerows(rows)
    return file.getvalue()


def as_workbook(**sheets):
    book = Workbook()
    for title, rows in sheets.items():
        sheet = book.create_sheet(title)
        for row in rows:
            sheet.append(row)
    del book["Sheet"]
    return book


def table_of(content, name="in.csv", wanted=("text",), **options):
    path, options = Path(name), ReadOptions(**options)
    if isinstance(content, Workbook):
        content.save(path)
    else:
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return kind_of_file(path, options)(path, wanted, options)


def texts_of(table):
    return [record.fault or record.texts["text"] for record in table.records()]


def rewrite(table, name, *cells):
    added = [f"new{place}" for place in range(len(cells))]
    with Path(name).open("wb") as file, table.writing(file, added) as write:
        for record in table.records():
            write(record, cells)


pytestmark = pytest.mark.usefixtures("folder")

SAVED = {
    "plain": as_csv(),
    "semicolons": as_csv(delimiter=";"),
    "tabs": as_csv(delimiter="\t"),
    "all quoted": as_csv(quoting=csv.QUOTE_ALL),
    "CRLF": as_csv(lineterminator="\r\n"),
    "CR": as_csv(lineterminator="\r", quoting=csv.QUOTE_ALL),
    "no last line end": as_csv().rstrip(),
    "byte order mark": as_csv().encode("utf-8-sig"),
    "UTF-16": as_csv(delimiter="\t").encode("utf-16"),
    "empty rows": as_csv([[], ROWS[0], ["", ""], ROWS[1], [" "], *ROWS[2:], [], ["", ""]]),
    "title": as_csv([["Tickets, March"], [], *ROWS]),
    "typed title": "Tickets, March\n\n" + as_csv(),
    "padded title": as_csv([["Tickets", ""], ["", ""], *ROWS], delimiter=";"),
    "Excel's separator line": "sep=;\n" + as_csv(delimiter=";"),
    "other case": as_csv([["ID", " Text "], *ROWS[1:]]),
    "other order": as_csv([row[::-1] for row in ROWS]),
    "empty last column": as_csv([[*row, ""] for row in ROWS]),
    "spaces after commas": as_csv(quoting=csv.QUOTE_ALL).replace('","', '", "'),
    "one column": as_csv([row[1:] for row in ROWS], delimiter=";"),
}


@pytest.mark.parametrize("content", SAVED.values(), ids=SAVED)
def test_a_csv_gives_the_same_texts_however_it_was_saved(content):
    assert texts_of(table_of(content)) == TEXTS


@pytest.mark.parametrize(
    ("content", "name", "words", "options"),
    [
        (as_csv().encode("cp1252"), "in.csv", r"Caf\\xe9.*--encoding", {"encoding": "cp1252"}),
        (as_csv(delimiter=":"), "in.csv", "has 'id:text'.*--delimiter", {"delimiter": ":"}),
        (as_csv([["Text"], *ROWS]), "in.csv", "row 1 or row 2.*--header-row", {"header_row": 2}),
        (as_workbook(May=ROWS[:2], June=ROWS), "in.xlsx", "May.*June.*--sheet", {"sheet": "June"}),
        (as_csv([["a", "b"], *ROWS]), "in.csv", "row 1 or row 2.*--header-row", {"header_row": 2}),
    ],
    ids=["encoding", "delimiter", "title or header", "sheet", "header or data"],
)
def test_an_ambiguous_file_names_the_flag_that_settles_it(content, name, words, options):
    with pytest.raises(LogitgateError, match=words):
        table_of(content, name)
    assert texts_of(table_of(content, name, **options)) == TEXTS


@pytest.mark.parametrize(
    ("content", "name", "words"),
    [
        ("", "in.csv", "no header"),
        ("id,text\n", "in.csv", "no rows"),
        ("id,body\n1,a\n", "in.csv", "no column 'text'.*'id', 'body'"),
        ('id,text\n1,"a\nsaid "no", then\nbye, Ann"\n', "in.csv", "unclear where that row ends"),
        ('id,text\n1,"said "no"\nbye, Ann"\n2,b\n', "in.csv", "row 2 has a quotation mark"),
        ("Text,TEXT\na,b\n", "in.csv", "columns 1 and 2"),
        ("id,text\n1,a\n", "in.xlsx", "no xlsx workbook"),
        ("id,text\n1,a\n", "in.ods", "Save another spreadsheet"),
        ("%PDF-1.7", "in.pdf", "extract each text into a cell"),
        (as_workbook(A=[["text"], ["=1+1"]]), "in.xlsx", "formula in A2"),
        ('[\n{"text": "a"}\n]', "in.jsonl", "JSON array"),
        ('{"body": "a"}\n', "in.jsonl", r"no key 'text'.*\['body'\]"),
    ],
)
def test_a_file_that_cannot_be_read_says_why(content, name, words):
    with pytest.raises(LogitgateError, match=words):
        table_of(content, name)


def test_a_tsv_may_have_quotation_marks_that_enclose_nothing():
    content = 'id\ttext\n1\t"Best ever\n2\tfine\n3\tIt is 15"\n'
    with pytest.raises(LogitgateError, match=r"row 2 could be one row or 3.*--no-quoting"):
        table_of(content, "in.tsv")
    unquoted, quoted = (texts_of(table_of(content, "in.tsv", quoting=q)) for q in (False, True))
    assert unquoted == ['"Best ever', "fine", 'It is 15"']
    assert quoted == ["Best ever\n2\tfine\n3\tIt is 15"]


def test_a_wrong_encoding_is_named():
    with pytest.raises(LogitgateError, match=r"not utf-16\S* text"):
        table_of(as_csv().encode("utf-16-le"), encoding="utf-16")


def test_one_column_takes_no_delimiter_from_its_cells():
    rewrite(table_of("text\na|b\nc|d\ne|f\n"), "out.csv", "1")
    assert read_rows()[:2] == [["text", "new0"], ["a|b", "1"]]


def test_a_bad_row_costs_no_other_row_and_keeps_its_text():
    table = table_of('id,text\n1,"open\n2,b\n3,too,many\n\n4\nid,text\n5,"c, d"\n')
    faults = {record.number: record.fault for record in table.records() if record.fault}
    assert list(faults) == [2, 4, 6, 7]
    assert "quotation mark" in faults[2] and "has 3" in faults[4] and "header" in faults[7]
    assert [r.texts["text"] for r in table.records() if not r.fault] == ["b", "c, d"]
    rewrite(table, "out.csv", "1")
    assert [row[1] for row in read_rows()[1:]] == ['"open', "b", "too,many", "", "text", "c, d"]


def test_a_csv_keeps_its_delimiter_and_mark_and_runs_no_formula():
    table = table_of("id;text\n-1;+49 30\n".encode("utf-8-sig"))
    rewrite(table, "out.csv", '"=1+1"', '" @x"', "-2.50", "null", "true", '["a"]')
    assert Path("out.csv").read_bytes().startswith(b"\xef\xbb\xbfid;text;new0")
    written = read_rows(delimiter=";")[1]
    assert written == ["-1", "+49 30", "'=1+1", "' @x", "-2.50", "", "true", '["a"]']
    rewrite(table, "out.csv", '"a;=1,=2"', '["\\t,@x", -1]')
    assert read_rows(delimiter=";")[1][2:] == ["a;=1,'=2", """["\\t,'@x", -1]"""]


@given(st.text('=+1 ,;\t\r\n"', max_size=8), st.permutations(",;\t"))
@example("see\n=1+1;x", ",;")
@example("see\r+1", ";,")
@example('see; "=1', ",;")
def test_no_delimiter_makes_a_formula_of_a_models_text(text, delimiters):
    own, other = delimiters[:2]
    rewrite(
        table_of(as_csv([ROWS[0], "1a"], delimiter=own), delimiter=own), "out.csv", json.dumps(text)
    )
    cells = [cell for each in (own, other) for row in read_rows(delimiter=each) for cell in row]
    assert not [cell for cell in cells if cell.startswith("+") or cell.lstrip(" ").startswith("=")]
    assert read_rows(delimiter=own)[1][2].replace("'", "") == text


def test_utf_16_keeps_its_one_mark():
    rewrite(table_of("id,text\n1,é\n".encode("utf-16")), "out.csv", "1")
    assert Path("out.csv").read_bytes() == "id,text,new0\r\n1,é,1\r\n".encode("utf-16")


def test_a_workbook_is_read_as_it_shows():
    rows = [[], [None, "Tickets"], [None, "TEXT"], [None, 7], [None, 0.25], [None, True], []]
    rows += [[None, datetime(2024, 3, 1)], [None, 0.1 + 0.2], [None, "#N/A"], [None, "a_x000D_b"]]
    rows += [[None, 12.5], [None, "_x005F_x0041_"]]
    book = as_workbook(Notes=[["Read me"]], Data=rows, Old=ROWS)
    book["Data"]["B4"].number_format, book["Data"]["B5"].number_format = "000", "0%"
    book["Data"]["B12"].number_format = "0.0\\%"
    book["Old"].sheet_state = "hidden"
    error = "Its 'text' is the error '#N/A'."
    expected = ["007", "25%", "TRUE", "2024-03-01", "0.3", error, "a\rb", "12.5%", "_x0041_"]
    assert texts_of(table_of(book, "in.xlsx")) == expected


def with_shared_texts(*rows, formula_value=None):
    """As Excel and XlsxWriter save them. openpyxl puts each text in its cell."""
    with xlsxwriter.Workbook(file := io.BytesIO()) as book:
        sheet = book.add_worksheet()
        for place, row in enumerate(rows):
            for column, text in enumerate(row):
                sheet.write_string(place, column, text)
        if formula_value is not None:
            sheet.write_formula(len(rows), 0, "=1+1", None, formula_value)
    return file.getvalue()


def with_replaced(content, old, new):
    with zipfile.ZipFile(io.BytesIO(content)) as source:
        parts = {name: source.read(name) for name in source.namelist()}
    assert any(old in part for part in parts.values())
    with zipfile.ZipFile(file := io.BytesIO(), "w") as target:
        for name, part in parts.items():
            target.writestr(name, part.replace(old, new))
    return file.getvalue()


def test_a_placeholder_is_not_taken_for_a_formulas_value():
    placeholder = with_shared_texts(["text"], formula_value=0)
    with pytest.raises(LogitgateError, match="formula in A2"):
        table_of(placeholder, "in.xlsx")
    calculated = with_replaced(placeholder, b' fullCalcOnLoad="1"', b"")
    assert texts_of(table_of(calculated, "in.xlsx")) == ["0"]
    assert texts_of(table_of(with_shared_texts(["text"], formula_value=2), "in.xlsx")) == ["2"]


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [(b'<row r="3"', b'<row r="2"', "row 2 comes after row 2"), (b"<v>2", b"<v>9", "number 9")],
)
def test_a_damaged_workbook_is_refused(old, new, words):
    content = with_replaced(with_shared_texts(["text"], ["a"], ["b"]), old, new)
    with pytest.raises(LogitgateError, match=f"damaged.*{words}"):
        table_of(content, "in.xlsx")


def test_a_workbook_keeps_its_types_and_gets_no_formula():
    book = as_workbook(Data=[["id", "text"], [7, "=A1", datetime(2024, 3, 1)]])
    book["Data"]["A2"].number_format, book["Data"]["B2"].data_type = "000", "s"
    cells = ('"=1+1"', '"#N/A"', "2.5", "12345678901234567891", "true", "null", '{"a": 1}')
    rewrite(table_of(book, "in.xlsx"), "out.xlsx", *cells)
    header, row = load_workbook("out.xlsx")["Data"].rows
    assert [cell.value for cell in header[:4]] == ["id", "text", None, "new0"]
    assert [cell.value for cell in row] == [
        *(7, "=A1", datetime(2024, 3, 1)),
        *("=1+1", "#N/A", 2.5, "12345678901234567891", True, None, '{"a": 1}'),
    ]
    assert row[0].number_format == "000" and not {"f", "e"} & {cell.data_type for cell in row}


def test_a_long_cell_is_not_cut_for_its_escapes():
    text = "Nineteen characters\r\n" * 1520
    rewrite(table_of(with_shared_texts(["text"], [text]), "in.xlsx"), "out.xlsx", json.dumps(text))
    [record] = table_of(Path("out.xlsx").read_bytes(), "o.xlsx", ["text", "new0"]).records()
    assert record.texts == {"text": text, "new0": text}


def with_number(value, number_format, **options):
    with xlsxwriter.Workbook(file := io.BytesIO(), options) as book:
        sheet = book.add_worksheet()
        sheet.write(0, 0, "text")
        sheet.write(1, 0, value, book.add_format({"num_format": number_format}))
    return file.getvalue()


def stored_numbers(name):
    with zipfile.ZipFile(name) as book:
        return re.findall(r"<v>(.*?)</v>", book.read("xl/worksheets/sheet1.xml").decode())


@pytest.mark.parametrize(
    ("value", "number_format", "text"),
    [
        (1234.5, '"€"#,##0.00', "€1,234.50"),
        (1234.5, "€#,##0.00", "€1,234.50"),
        (1234.5, "#,##0.00\\ [$€-407]", "1,234.50 €"),
        (-1234.5, "[$USD] 0.00;[Red][$USD] 0.00", "-USD 1234.50"),
        (0, '_-"£"* #,##0.00_-;\\-"£"* #,##0.00_-;_-"£"* "-"??_-;_-@_-', "£0.00"),
        (12, 44, "$12.00"),
        (2.75, '0" kg; net"', "2.75 kg; net"),
        (1200, 'General" m"', "1200 m"),
        (1_250_000, '"$"0.0,,"M"', "$1.25M"),
        (0.256, "0%", "25.6%"),
        (21341234, "00000-0000", "02134-1234"),
        (5551234567, "(###) ###-####", "(555) 123-4567"),
        (1200, "0E+00", "1200"),
        (3, "# ?/?", "3"),
        (5, '[<1]0"¢";"$"0', "5"),
        (7, "@", "7"),
        (20240305, "yyyy-mm-dd", "20240305"),
        (-3, "yyyy-mm-dd", "-3"),
        (45356.5, "dd/mm/yyyy", "2024-03-05 12:00:00"),
        (0.75, "h:mm", "18:00:00"),
        (1.5, "[h]:mm", "1 day, 12:00:00"),
    ],
)
def test_a_number_keeps_its_value_and_its_meaning(value, number_format, text):
    rewrite(table := table_of(with_number(value, number_format), "in.xlsx"), "out.xlsx", None)
    assert texts_of(table) == texts_of(table_of(Path("out.xlsx").read_bytes(), "o.xlsx")) == [text]
    assert stored_numbers("out.xlsx") == stored_numbers("in.xlsx")[-1:]


@pytest.mark.parametrize("stored", ["12345678901234567891", "0.30000000000000004"])
def test_a_number_keeps_every_digit(stored):
    content = with_replaced(with_number(77, "0"), b"<v>77<", f"<v>{stored}<".encode())
    rewrite(table_of(content, "in.xlsx"), "out.xlsx", None)
    assert stored_numbers("out.xlsx") == [stored]


def test_dates_that_count_from_1904_stay_the_same_days():
    content = with_number(datetime(2024, 3, 5), "yyyy-mm-dd", date_1904=True)
    rewrite(table := table_of(content, "in.xlsx"), "out.xlsx", None)
    assert texts_of(table) == ["2024-03-05"]
    assert load_workbook("out.xlsx").active["A2"].value == datetime(2024, 3, 5)


def test_a_merged_cell_counts_for_all_that_it_covers():
    rows = [["Tickets"], ["id", "team", "text"], [1, "red", "a"], [2], [3, None, "b"], ["March"]]
    book = as_workbook(A=[*rows, [4, "wide"], [5], [], [6, "blue"]])
    for area in ("A1:C1", "B3:B5", "C3:C4", "A6:C6", "B7:C9"):
        book["A"].merge_cells(area)
    rewrite(table := table_of(book, "in.xlsx"), "out.xlsx", None)
    assert texts_of(table) == ["a", "a", "b", "", "wide", "wide", ""]
    assert [row[:2] for row in load_workbook("out.xlsx")["A"].values][1:] == [
        (1, "red"), (2, "red"), (3, "red"), ("March", None), (4, "wide"), (5, "wide"), (6, "blue"),
    ]  # fmt: skip


def test_json_lines_keep_their_text():
    lines = [
        '{"n": 1.50, "Text": "a"}',
        "",
        '{"text": 1.50}',
        '{"text": {"é": null}}',
        "{oops",
        "7",
    ]
    table = table_of("\r\n".join(lines).encode("utf-8-sig"), "in.jsonl")
    assert texts_of(table)[:3] == ["a", "1.50", '{"é": null}']
    assert [record.number for record in table.records() if record.fault] == [5, 6]
    rewrite(table, "out.jsonl", "2.50", None)
    written = Path("out.jsonl").read_text().splitlines()
    assert written[0] == '{"n": 1.50, "Text": "a", "new0": 2.50}'
    assert json.loads(written[3]) == {"line": "{oops", "new0": 2.5}


def test_a_missing_value_in_json_lines_is_no_text():
    assert texts_of(table_of('{"text": null}\n{"text": NaN}', "in.jsonl")) == ["", ""]


CELLS = st.text(
    st.sampled_from(',;\t"\r\n =_x0\0é🦉\u2028') | st.characters(codec="utf-8"), max_size=8
)


@given(st.lists(st.tuples(CELLS, CELLS), min_size=1, max_size=4), st.sampled_from(",;\t"))
def test_any_cells_of_a_csv_come_through(cells, delimiter):
    rows = [["id", "text", "more"], *([str(n), *pair] for n, pair in enumerate(cells))]
    content = as_csv(rows, delimiter=delimiter, lineterminator="\r\n")
    table = table_of(content, delimiter=delimiter, quoting=True)
    assert texts_of(table) == [text for text, _ in cells]
    rewrite(table, "out.csv", "1")
    assert [row[:3] for row in read_rows(delimiter=delimiter)] == rows


@given(st.text(st.sampled_from('a,;"\n\r '), max_size=30))
def test_a_damaged_csv_loses_no_letter(damage):
    try:
        rewrite(table_of(f"id,text\n1,b\n{damage}", delimiter=","), "out.csv", "1")
    except LogitgateError as error:
        assert "unclear where" in str(error) and damage.count('"') > 1
    else:
        assert Path("out.csv").read_text().count("a") == damage.count("a")


@given(st.lists(st.sampled_from(["_x000D_", "-x005F_", "007", "\r", "é", "<", " a"]), min_size=1))
def test_any_shared_text_of_a_workbook_comes_through(pieces):
    text = "".join(pieces) + "."
    table = table_of(with_shared_texts(["id", "text"], ["1", text]), "in.xlsx")
    rewrite(table, "out.xlsx", "1")
    assert texts_of(table) == texts_of(table_of(Path("out.xlsx").read_bytes(), "o.xlsx")) == [text]


@given(CELLS.filter(str.strip))
def test_any_text_of_a_model_stays_text_in_a_workbook(text):
    rewrite(table_of(as_workbook(A=ROWS[:2]), "in.xlsx"), "out.xlsx", json.dumps(text))
    cell = load_workbook("out.xlsx")["A"]["C2"]
    assert (cell.data_type, unescape(cell.value)) == ("s", text)


@given(st.dictionaries(CELLS, values), st.sampled_from([None, 0, 2]), st.booleans())
def test_an_object_divides_into_its_members(members, indent, is_ascii):
    found = members_of(json.dumps(members, indent=indent, ensure_ascii=is_ascii))
    assert {key: json.loads(text) for key, text in found.items()} == members


def test_a_template_leaves_json_and_doubled_braces_alone():
    template = PromptTemplate('{Order ID} {{x}} {"a": {"b": 1}} {} {text}{text}')
    assert template.columns == ["Order ID", "text"]
    filled = template.fill({"Order ID": " e\u0301\r\n1 ", "text": "{Order ID}"})
    assert filled == 'é\n1 {x} {"a": {"b": 1}} {} {Order ID}{Order ID}'


@given(st.text('ab ":,\n', max_size=6), st.text("ab{}\\1", max_size=6))
def test_a_cell_goes_into_a_template_as_text(around, cell):
    assert PromptTemplate(f"{around}{{c}}{around}").fill({"c": cell}) == around + cell + around
