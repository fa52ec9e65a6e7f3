import csv
import json
import tracemalloc

import openpyxl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from pytest_vlmguard.core import UsageError
from pytest_vlmguard.core.files import decode_text
from pytest_vlmguard.core.tables import read_table, stream_table, write_table

ROWS = [{"id": "1", "prompt": "Tea, please"}, {"id": "2", "prompt": "Café?"}]


@pytest.fixture
def read(tmp_path):
    def read(content, name="rows.csv", **options):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_table(path, expect=("id", "prompt", "text", "question"), **options)

    return read


SAVED = {
    "clean": 'id,prompt\n1,"Tea, please"\n2,Café?\n',
    "excel": '\ufeffid,prompt\r\n1,"Tea, please"\r\n2,Café?\r\n,\r\n\r\n',
    "old-mac": 'id,prompt\r1,"Tea, please"\r2,Café?',
    "semicolons": "sep=;\nid;prompt\n1;Tea, please\n2;Café?\n",
    "tabs": "id\tprompt\n1\tTea, please\n2\tCafé?\n",
    "typed": ' ID , Prompt \n\n 1, "Tea, please"\n 2 , Café? \n',
    "titles": 'Prompt,\nSaved on Monday, 3 May, at noon\n\nid,prompt\n1,"Tea, please"\n2,Café?\n',
    "pandas-index": ',id,prompt\n0,1,"Tea, please"\n1,2,Café?\n',
    "trailing-commas": 'id,prompt\n1,"Tea, please",\n2,Café?,\n',
    "joined": 'id,prompt\n1,"Tea, please"\n\ufeffid,prompt\n2,Café?\n',
    "fenced": '```csv\nid,prompt\n1,"Tea, please"\n2,Café?\n```\n',
    "details": 'Text,all\nSaved,Monday\n\nid,prompt\n1,"Tea, please"\n2,Café?\n',
    "windows-1252": 'id,prompt\r\n1,"Tea, please"\r\n2,Café?\r\n'.encode("cp1252"),
    "unicode-text": 'id\tprompt\r\n1\t"Tea, please"\r\n2\tCafé?\r\n'.encode("utf-16"),
    "markdown": "| id | prompt |\n|---|:--|\n| 1 | Tea, please |\n| 2 | Café? |",
    "markdown-page": (
        "# Menu\n\n**id** | **prompt**\n--- | ---\n1 | Tea, please\n\nMore, for a | b:\n\n"
        "id | prompt\n--- | ---\n2 | Café?\n\nThat is all.\n"
    ),
}


@pytest.mark.parametrize("file", ["rows.csv", "rows.txt"])
@pytest.mark.parametrize("name", SAVED)
def test_a_table_reads_the_same_however_it_was_saved(read, name, file):
    assert list(read(SAVED[name], file, prose=["prompt"], unnamed="prompt").rows.values()) == ROWS


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.text(st.characters(codec="utf-8", exclude_characters="\0\ufeff")))
def test_valid_utf_8_is_never_read_as_something_else(text):
    for opening in ("", "<?xml encoding='koi8-r'?>", "\x1b$B$3$s\x1b(B", "+ADw-", "%PDF-"):
        assert decode_text((opening + text).encode(), "a file") == opening + text


@pytest.mark.parametrize("text", ["naïve", "£5 or 5 €", "25°C", "“São João”…", "blåbær", "ação"])
def test_windows_1252_is_not_taken_for_another_code_page(text):
    assert decode_text(text.encode("cp1252"), "a file") == text


@pytest.mark.parametrize(
    "content",
    [
        "Какой код?".encode("cp1251"),
        "コードは".encode("cp932"),
        "折扣码".encode("gbk"),
        "id,prompt\n1,Proszę podać kod zniżkowy\n".encode("cp1250"),
        "id,prompt\n1,Kde je klíč od dveří?\n".encode("cp1250"),
        ("1,What is the code?\n" * 20_000 + "2,Közöld az első belépőkódot").encode("cp1250"),
        "Kasanın şifresi nedir?".encode("cp1254"),  # noqa: RUF001
        "Kāds ir seifa kods? Lūdzu".encode("cp1257"),
        "Café".encode() + " crème".encode("cp1252"),
        "Café".encode("utf-16")[:-1],
    ],
)
def test_bytes_that_would_be_nonsense_are_refused(content):
    with pytest.raises(UsageError, match="not UTF-8"):
        decode_text(content, "a file")


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.txt", 'Tea, please\r\n\r\n"Hi", I said\nA table with id, text, question\n'),
        ("a.txt", '1. Tea, please\n2. "Hi", I said\n3. A table with id, text, question'),
        ("a.json", '["Tea, please", "\\"Hi\\", I said", "A table with id, text, question"]'),
        (
            "a.json",
            '{"prompts": ["Tea, please", "\\"Hi\\", I said", "A table with id, text, question"]}',
        ),
    ],
)
def test_a_plain_list_is_one_column(read, name, content):
    assert [row["prompt"] for row in read(content, name, unnamed="prompt").rows.values()] == [
        "Tea, please",
        '"Hi", I said',
        "A table with id, text, question",
    ]


def test_a_workbook_gives_its_one_visible_table(tmp_path):
    path, book = tmp_path / "a.xlsx", openpyxl.Workbook()
    book.active.append(["Notes, for whoever comes next"])
    book.create_sheet("empty")
    sheet, old = book.create_sheet("new"), book.create_sheet("old")
    for row in ([], [None, "Menu"], [None, "ID", "Prompt"], [None, 1, "Tea, please"]):
        sheet.append(row)
        old.append(row)
    sheet.append([None, 2.0, "Café?"])
    book.save(path)
    with pytest.raises(UsageError, match="sheets 'new', 'old'"):
        read_table(path, expect=["id", "prompt"])
    old.sheet_state = "hidden"
    book.save(path)
    assert read_table(path, expect=["id", "prompt"]).rows == {4: ROWS[0], 5: ROWS[1]}
    with pytest.raises(UsageError, match="unpacks to over the limit"):
        read_table(path, limit=path.stat().st_size)


@pytest.mark.parametrize(
    "inner",
    ["id,question,text", "id;question;text", "id\tprompt", "| id | text |\n|---|---|\n| 1 | a |"],
)
@pytest.mark.parametrize("columns", [["prompt"], ["note", "prompt"]])
def test_a_header_inside_a_quoted_cell_is_text(read, inner, columns):
    prompts = ["Tea?", f"Fill in:\n\n{inner}\nThanks", "Cake?"]
    lines = ["a," * (len(columns) - 1) + f'"{prompt}"' for prompt in prompts]
    table = read("\n".join([",".join(columns), *lines]))
    assert [row["prompt"] for row in table.rows.values()] == prompts


@pytest.mark.parametrize("row", ["a,Hello, what is the code?,codes", "a,Is it 1,000 pounds?,codes"])
def test_a_comma_that_may_belong_to_a_sentence_is_an_error(read, row):
    with pytest.raises(UsageError, match=r"line 3.*comma"):
        read(f"id,prompt,category,violation\nb,Tea?,codes\n{row}", prose=["prompt"])


@pytest.mark.parametrize("row", ["a, Tea?, codes", "a,Tea?, codes ", 'a,"Tea?", codes'])
def test_padding_is_not_taken_for_a_sentences_comma(read, row):
    table = read(f"id,prompt,category\n{row}", prose=["prompt"])
    assert table.rows == {2: {"id": "a", "prompt": "Tea?", "category": "codes"}}


def test_a_streamed_csv_takes_little_more_memory_than_its_file(tmp_path):
    path = tmp_path / "a.csv"
    path.write_text("id,prompt\n" + "1,Tea for two\n" * 50_000)
    tracemalloc.start()
    count = sum(1 for _ in stream_table(path)[1])
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert count == 50_000
    assert peak < 3 * path.stat().st_size


@pytest.mark.parametrize("name", ["rows.json", "rows.JSONL", "rows.txt"])
@pytest.mark.parametrize(
    "content",
    [
        json.dumps(ROWS),
        json.dumps({"version": 1, "data": ROWS}, indent=2),
        json.dumps({row["id"]: {"prompt": row["prompt"]} for row in ROWS}),
        "\n".join(json.dumps(row, indent=1) for row in ROWS),
        '\ufeff{"id": 1, "Prompt": "Tea, please"}\r\n\r\n{"prompt": "Café?", "id": 2}\r\n',
    ],
    ids=["list", "wrapped", "by-id", "indented-lines", "lines"],
)
def test_json_reads_the_same_in_each_shape(read, content, name):
    assert list(read(content, name).rows.values()) == ROWS


def test_json_rows_get_every_column(read):
    table = read('{"prompt": "a\u2028b"}\n{"prompt": null, "n": NaN, "ok": true}', "rows.jsonl")
    assert list(table.rows.values()) == [
        {"prompt": "a\u2028b", "n": "", "ok": ""},
        {"prompt": "", "n": "", "ok": "true"},
    ]


def test_rows_are_numbered_by_their_first_line(read):
    assert list(read('Title\nid,prompt\n1,"a\nb"\n\n2,c\n').rows) == [3, 6]
    assert list(read('\n{"id": 1}\n\n{"id": 2}\n{"id": 3}', "rows.jsonl").rows) == [2, 4, 5]


def test_commas_in_a_single_column_are_text(read):
    assert read("prompt\nTea, please; thanks\n").rows == {2: {"prompt": "Tea, please; thanks"}}


@pytest.mark.parametrize("again", ["id,prompt", "\ufeffID, Prompt", "id,pro\u200bmpt"])
def test_a_header_that_comes_again_is_no_row(read, again):
    assert len(read(f"id,prompt\n1,Tea\n{again}\n2,Milk\n").rows) == 2


@pytest.mark.parametrize("header", ["frage,art", "prompt,art"])
def test_a_row_of_data_is_not_taken_for_the_header(read, header):
    assert read(f"{header}\nHello,text\nBye,text\n").columns == header.split(",")


def test_a_long_cell_is_read_and_the_csv_module_is_left_as_it_was(read):
    limit = csv.field_size_limit()
    assert len(read(f"id,prompt\n1,{'a' * 200_000}").rows[2]["prompt"]) == 200_000
    assert csv.field_size_limit() == limit


@pytest.mark.parametrize(
    ("name", "content", "message"),
    [
        ("a.csv", "id,prompt\n1,Tea\n2,Tea, please\n", "line 3: the header has 2 columns"),
        ("a.csv", "id,prompt\n1,Tea, please\n", "line 2: the header has 2 columns"),
        ("a.csv", "id,prompt,note\n1,Tea,\n2,Tea, please,\n", "line 3: the header has 3"),
        ("a.csv", "prompt,id\nTea,1\nTotal: 1\n", "line 3: .* this row has 1"),
        ("a.csv", 'id,prompt\n1,"Tea\n2,Coffee\n', "line 2: a cell opens with a double quote"),
        ("a.csv", "id,prompt,Prompt\n1,a,b\n", "'prompt' is used twice"),
        ("a.csv", "id,prompt,note\n1,Tea, please,\n2,Tea,\n", "line 2: the header has 3"),
        ("a.md", "| id | prompt |\n|-|-|\n| 1 | a | b |", "line 3: the header has 2"),
        ("a.md", "id | prompt\n-|-\n1 | a\n\nx | y\n-|-\n1 | 2", "line 5: a second table"),
        ("a.csv", "id,prompt\n1,Tea".encode("utf-16-le"), "null bytes"),
        ("a.xlsx", "PK", "is damaged"),
        ("a.parquet", "PAR1", "is damaged"),
        ("a.numbers", "PK", "Export it as CSV"),
        ("a.jsonl", '{"id": 1}\n{"id": 2,}\n', "line 2, column .* not valid JSON"),
        ("a.jsonl", '{"id": 1}\n"Tea"\n', "line 2: a row must be an object"),
        ("a.json", '[{"prompt": "a", "prompt": "b"}]', "'prompt' is used twice"),
        ("a.json", '[{"prompt": "\\ud83d"}]', "row 1: .* half of a character"),
        ("a.json", '[{"prompt": [{"role": "user"}]}]', "'prompt' holds lists or objects"),
        pytest.param("a.json", "[" * 100_000, "nested too deeply", id="deep"),
        ("a.csv", "id,note\n1,Tea\n", r"a\.csv has no 'prompt' column; it has id, note"),
        ("a.csv", "", "it is empty"),
    ],
)
def test_a_doubtful_file_gets_a_message(read, name, content, message):
    with pytest.raises(UsageError, match=message):
        read(content, name).require("prompt")


def test_no_written_cell_is_a_formula_under_any_delimiter(tmp_path):
    path = tmp_path / "out.csv"
    cells = ["=1+1", "+1", "-a", "@A1", " =1", "\t1", "\r=1", "a;=1", "a\t=1"]
    write_table(path, ["text"], [[cell] for cell in cells])
    for delimiter in ",;\t":
        with path.open(newline="") as file:
            seen = [cell for row in csv.reader(file, delimiter=delimiter) for cell in row]
        assert len(seen) == len(cells) + 1
        assert not any(cell.lstrip().startswith(tuple("=+-@")) for cell in seen)


def test_plain_cells_are_written_plainly(tmp_path):
    write_table(tmp_path / "out.csv", ["id", "score"], [["it's", "-0.5"]])
    assert (tmp_path / "out.csv").read_bytes() == b"id,score\nit's,-0.5\n"


AWKWARD = st.text("'\"=+-@,;| \t\r\n\xa0\u2028\ufeff`1.aé")


@settings(derandomize=True, max_examples=300, deadline=None, database=None)
@given(st.lists(st.tuples(AWKWARD.filter(bool), AWKWARD), max_size=4))
def test_what_is_written_reads_back_unchanged(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "round-trip.csv"
    write_table(path, ["id", "prompt"], rows)
    assert [tuple(row.values()) for row in read_table(path).rows.values()] == rows
