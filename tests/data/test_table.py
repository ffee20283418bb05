import gzip

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, strategies

from hyperform import InputError
from hyperform.io import read_table
from hyperform.io.writing import unescape_formula, write_table

CLEAN = "id,size,kind\n007,1.5,a b\n7,-2,NA\nNA,1200.25,é\n"
FORMS = {
    "bom": "\ufeff" + CLEAN,
    "crlf": CLEAN.replace("\n", "\r\n"),
    "cr": CLEAN.replace("\n", "\r"),
    "mixed-ends": CLEAN.replace("\n", "\r\n", 1),
    "no-final-newline": CLEAN.rstrip(),
    "tabs": CLEAN.replace(",", "\t"),
    "decimal-commas": CLEAN.replace(",", ";").replace(".", ","),
    "thousands": CLEAN.replace("1200.25", '"1,200.25"'),
    "thousands-with-points": CLEAN.replace(",", ";").replace(".", ",").replace("1200", "1.200"),
    "spaces": CLEAN.replace(",", " , "),
    "minus-sign": CLEAN.replace("-", "\N{MINUS SIGN}"),
    "quoted": "".join(",".join(f'"{cell}"' for cell in line.split(",")) + "\n" for line in CLEAN.splitlines()),
    "empty-rows": CLEAN.replace("\n", "\n\n,,\n"),
    "title": "Export of 1 May\n\n" + CLEAN,
    "padded-title": "Export,,\n,,\n" + CLEAN,
    "excel-hint": "sep=;\n" + CLEAN.replace(",", ";"),
    "empty-column": CLEAN.replace("\n", ",\n"),
    "capitals": CLEAN.replace("id,size,kind", "ID,Size,KIND"),
}


def read(tmp_path, text, name="nodes [1].csv", **options):
    (tmp_path / name).write_bytes(text if isinstance(text, bytes) else text.encode())
    return read_table(tmp_path / name, "nodes", **options)


def assert_clean(table):
    assert len(table.header) == 3
    assert list(table[table.find("id")]) == ["007", "7", "NA"]
    assert list(table.numbers(table.find("size"))) == [1.5, -2, 1200.25]
    assert list(table[table.find("kind")]) == ["a b", "NA", "é"]


@pytest.mark.parametrize("form", FORMS)
def test_a_file_as_people_save_it(tmp_path, form):
    assert_clean(read(tmp_path, FORMS[form]))


def test_gzip_and_frames_and_skipped_rows(tmp_path):
    assert_clean(read(tmp_path, gzip.compress(FORMS["tabs"].encode()), "nodes.tsv.gz"))
    assert_clean(read(tmp_path, "Made by,someone\n" + CLEAN, skip_rows=1))
    frame = pd.DataFrame({"id": ["007", "7", "NA"], "size": [1.5, -2, 1200.25], "kind": ["a b", "NA", "é"]})
    assert_clean(read_table(frame, "nodes"))
    assert_clean(read_table(frame.set_index("id"), "nodes"))


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "is empty"),
        (CLEAN.encode("latin-1"), "not UTF-8"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN + "\nx,1,a,b\n", "row 6: 4 cells, but the header in row 1 has 3"),
        (CLEAN + "x,1\n", "row 5: 2 cells"),
        ("Made by,someone\n" + CLEAN, "--skip-rows"),
        (CLEAN.replace("a b", '"a b'), "row 2.*quotation mark"),
        (CLEAN + '"two\nlines",1,a\nx,high,a\n', "row 7, column 'size': 'high' is not a number"),
        (CLEAN + "x,inf,a\n", "row 5, column 'size': 'inf' is infinite"),
        ('id,size\na,"1,234"\n', "row 2, column 'size'.*--decimal"),
        ("id,size,size\na,1,2\n", "two columns are named 'size'"),
    ],
)
def test_what_is_wrong_is_named(tmp_path, text, message):
    with pytest.raises(InputError, match=f"nodes.*{message}"):
        read(tmp_path, text).numbers("size")


def test_the_decimal_mark_is_settled_by_the_flag_or_by_other_columns(tmp_path):
    assert read(tmp_path, "id;size\na;1,234\n", decimal=",").numbers("size") == [1.234]
    assert read(tmp_path, "id;size\na;1,234\n", decimal=".").numbers("size") == [1234]
    assert read(tmp_path, "id;size;other\na;1.234;0,5\n").numbers("size") == [1234]
    assert np.isnan(read(tmp_path, "id,size\na,\nb,NA\nc,n/a\n").numbers("size")).all()


def test_formulas_are_neutralised_and_numbers_are_not(tmp_path, caplog):
    write_table(pd.DataFrame({"id": ["=1+1", "@a", "-1", "+2.5e3", "-x", "a=b"], "p": -1.5}), tmp_path / "out.csv")
    assert list(read_table(tmp_path / "out.csv", "")["id"]) == ["'=1+1", "'@a", "-1", "+2.5e3", "'-x", "a=b"]
    assert "3 cells" in caplog.text


@given(strategies.lists(strategies.text("'=-1a,;\" é\n", min_size=1).map(lambda text: f"{text.strip()}z"), min_size=2))
def test_written_text_reads_back(tmp_path_factory, texts):
    path = tmp_path_factory.mktemp("written") / "out.csv"
    write_table(pd.DataFrame({"id": texts, "n": 1, "m": 2}), path)
    assert [unescape_formula(text) for text in read_table(path, "")["id"]] == texts


def test_a_row_of_totals_is_skipped_only_if_it_adds_up(tmp_path):
    assert_clean(read(tmp_path, CLEAN + "Total,1199.75,\n"))
    assert len(read(tmp_path, CLEAN + "Total,52,oil\n")) == 4


@pytest.mark.parametrize(
    ("text", "first_row"),
    [
        ("1;2,5;3,5\n2;0,5;1,5\n", ["1", "2,5", "3,5"]),
        ("7\tk__a; p__b; c__c\n8\tk__a; p__b; c__d\n", ["7", "k__a; p__b; c__c"]),
        ("a,x|y|z\nb,x|y|w\n", ["a", "x|y|z"]),
        ('a\tdog; "it barks, he said"; "x"\nb\tcat; "y"\n', ["a", 'dog; "it barks, he said"; "x"']),
        ('1\t"weird al" yankovic\n2\t"a ""b"""\n', ["1", '"weird al" yankovic']),
        ("Gene::1\tGene::2\nGene::2\tGene::3\n", ["Gene::1", "Gene::2"]),
        ("1::Up (2009)::Comedy|Drama\n2::Heat, The::Crime\n", ["1", "Up (2009)", "Comedy|Drama"]),
    ],
)
def test_a_cell_may_hold_another_delimiter(tmp_path, text, first_row):
    assert read(tmp_path, text).header == first_row


def test_the_flag_gives_a_delimiter_that_cannot_be_told(tmp_path):
    text = "a;b,c\n1;2;3,4\n5,6,7;8\n"
    with pytest.raises(InputError, match="--delimiter"):
        read(tmp_path, text)
    assert read(tmp_path, "1 2,5\n2 3,5\n", delimiter="space").header == ["1", "2,5"]
