import gzip
import unicodedata

import numpy as np
import pytest
from hypothesis import given, strategies

from hyperform import InputError
from hyperform.data.kinds.sentences import read_corpus, read_lines
from hyperform.learners.translator.treebank import read_treebank
from hyperform.learners.translator.vocabulary import Vocabulary
from tests.helpers import conllu

LINES = ["Zwei Männer laufen .", "", "a <b> & c", "=1+1"]
CLEAN = "\n".join(LINES) + "\n"
SEGMENTS = "".join(f'<seg id="1"> {line.replace("&", "&amp;")} </seg>\n' for line in LINES)


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("a.de", CLEAN.rstrip().encode()),
        ("a.de", CLEAN.replace("\n", "\r\n").encode("utf-8-sig")),
        ("a.de", CLEAN.replace("\n", "\r").encode()),
        ("a.de", CLEAN.replace(" ", "\r", 1).replace(" ", "\u2028\x0c\x85\t").encode()),
        ("a.de", unicodedata.normalize("NFD", CLEAN).encode()),
        ("a.de.bpe", CLEAN.replace("Männer", "M@@ än@@ ner").encode()),
        ("a.de.gz", gzip.compress(CLEAN.encode())),
        ("a.de.sgm", f'<srcset>\n<doc docid="x">\n{SEGMENTS}</doc>\n</srcset>\n'.encode()),
    ],
    ids=["unended", "windows", "mac", "breaks-inside", "decomposed", "subwords", "packed", "sgml"],
)
def test_a_file_as_people_save_it_gives_the_same_lines(tmp_path, name, content):
    (tmp_path / name).write_bytes(content)
    assert read_lines(tmp_path / name, "source") == LINES


@pytest.mark.parametrize("encoding", ["latin-1", "utf-16", "utf-16-le"])
def test_another_encoding_is_named(tmp_path, encoding):
    (tmp_path / "a.de").write_text(CLEAN, encoding)
    with pytest.raises(InputError, match=r"a\.de.* is not UTF-8"):
        read_lines(tmp_path / "a.de", "source")


def test_markup_without_segments_is_not_an_empty_text(tmp_path):
    (tmp_path / "a.xml").write_text(CLEAN, "utf-8")
    with pytest.raises(InputError, match="has no <seg>"):
        read_lines(tmp_path / "a.xml", "source")


def test_lines_must_pair_up_and_half_empty_pairs_are_named():
    with pytest.raises(InputError, match="source has 3 lines, and translation has 2"):
        read_corpus({"train": (["a", "b", "c"], ["x", "y"])})
    with pytest.raises(InputError, match="list of sentences"):
        read_corpus({"train": (["a", float("nan")], ["x", "y"])})
    corpus = read_corpus({"train": (["a", "", "c", "", "e", ""], ["v", "w", "x", "", "z"])})
    assert list(corpus.ids + corpus.sources + corpus.translations) == ["1av", "3cx", "5ez"]
    assert "on line 2." in corpus.notes[0]


def test_the_public_files_are_read(data_root):
    iwslt, wmt = data_root / "translation/iwslt14_de_en", data_root / "translation/wmt14_en_de"
    assert read_lines(iwslt / "test.de.bpe", "") == read_lines(iwslt / "test.de", "")
    assert len(read_corpus({"train": (wmt / "newstest2014.en", wmt / "newstest2014.de")}).ids) == 3003
    trees = read_treebank(data_root / "ud_english_ewt/en_ewt-ud-dev.conllu")
    assert (len(trees), sum(len(tree.words) for tree in trees)) == (2001, 25147)


VOCABULARY = Vocabulary.fit(["ab abc ½ cab", "b½ ba"], 14)


@given(strategies.lists(strategies.text("abc½", min_size=1, max_size=4), max_size=30), strategies.integers(5, 9))
def test_a_long_sentence_is_cut_between_words_and_loses_nothing(words, most):
    segments = VOCABULARY.segments(VOCABULARY.encode([" ".join(words)])[0], most)
    assert all(0 < len(segment) <= most for segment in segments)
    assert [word for segment in segments for word in VOCABULARY.decode(segment).split()] == words


def test_too_few_pieces_for_the_letters():
    with pytest.raises(InputError, match="letters alone need 8"):
        Vocabulary.fit(["ab c"], 7)


def test_a_tree_has_only_its_words(tmp_path):
    rows = conllu([("New York", 2), ("sleeps", 0), ("#", 2), (".", 3)]).splitlines()
    rows[1:1] = ["2-3\tsleeps#" + "\t_" * 8]
    rows[3:3] = ["2.1\tghost" + "\t_" * 8]
    (tmp_path / "a.conllu").write_text("\r\n".join(["# text = a", *rows]), "utf-8-sig")
    (tree,) = read_treebank(tmp_path / "a.conllu")
    assert (tree.words, tree.root, tree.punctuation.tolist()) == (["New York", "sleeps", "#", "."], 1, [0, 0, 0, 1])
    assert np.array_equal(tree.distances, [[0, 1, 2, 3], [1, 0, 1, 2], [2, 1, 0, 1], [3, 2, 1, 0]])


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (conllu([("a", 0), ("b", 3), ("c", 2)]), "cycle"),
        (conllu([("a", 0), ("b", 0)]), "just one of them 0"),
        (conllu([("a", 0), ("b", "_")]), "number of its head"),
        (conllu([("a", 0), ("b", 7)]), "number of its head"),
        (conllu([("a", 0)]).strip() + "\n" + conllu([("a", 0)]), "empty line between"),
        ("plain text\n", "not CoNLL-U"),
    ],
)
def test_a_broken_tree_is_named(tmp_path, text, cause):
    (tmp_path / "a.conllu").write_text(conllu([("fine", 0)]) + text)
    with pytest.raises(InputError, match=f"a.conllu, sentence 2.*{cause}"):
        read_treebank(tmp_path / "a.conllu")
