import io
import json
import sys
from pathlib import Path

import numpy as np
import pytest
import sacrebleu
import torch
from pandas.testing import assert_frame_equal
from scipy.stats import spearmanr

import hyperform
from hyperform import InputError
from hyperform.learners.translator.batches import token_batches
from hyperform.learners.translator.tree_scores import tree_scores
from hyperform.learners.translator.treebank import read_treebank
from hyperform.training import loop
from hyperform.training.checkpoints import Checkpoint
from hyperform.training.settings import Schedule
from tests.helpers import conllu, plan_of, reversals, trials_of

SMALL = {"hidden": 32, "heads": 2, "layers": 1, "feed_forward": 32, "batch_size": 256, "dropout": 0.0, "device": "cpu"}
TINY = SMALL | reversals(40) | {"hidden": 8, "epochs": 3, "dropout": 0.1, "batch_size": 64}


@pytest.fixture(scope="module")
def reverser(tmp_path_factory):
    out = tmp_path_factory.mktemp("reverser") / "run"
    return hyperform.fit(**reversals(1500), **SMALL | {"heads": 4, "layers": 2}, epochs=10, max_length=6, out=out)


def test_it_learns_to_reverse_and_its_score_can_be_computed_again(reverser, reports):
    run = hyperform.load(reverser.path)
    assert_frame_equal(run.predictions, reverser.predictions, check_dtype=False)
    test = run.predictions.query("split == 'test'")
    assert (test.prediction == test.source.str[::-1]).mean() > 0.9
    assert run.metrics["test"] == [sacrebleu.corpus_bleu(list(test.prediction), [list(test.target)]).score]
    assert run.metrics["signature"].startswith("nrefs:1|case:mixed|eff:no|tok:13a")
    assert list(run.translate(test.source).translation) == list(test.prediction)
    assert run.metrics["signature"] in run.report().read_text()


def test_lines_stay_aligned(reverser, command, monkeypatch):
    Path("in.txt").write_text("a b c d\n\n  \nF E A B\na b c d e f c a b e\nb a ж\n\n", "utf-8")
    status, _, messages = command("translate", reverser.path, "--source", "in.txt", "--out", "out.txt")
    lines = Path("out.txt").read_text().split("\n")
    assert (status, lines[:5], lines[6:]) == (0, ["d c b a", "", "", "b a e f", "f e d c b a e b a c"], ["", ""])
    assert all(words in messages for words in ("lower case", "line 5: longer", "line 6: letters"))

    Path("true.txt").write_text("d c b a\n")
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(b"a b c d")))
    _, out, messages = command("translate", reverser.path, "--reference", "true.txt")
    assert (out, messages[:11]) == ("d c b a\n", "BLEU 100.00")
    assert (
        "has 7 lines, and true.txt has 1"
        in command("translate", reverser.path, "--source=in.txt", "--reference=true.txt")[2]
    )
    assert "overwrite" in command("translate", reverser.path, "--source=in.txt", "--out=in.txt")[2]
    assert "Use translate" in command("predict", reverser.path, "--dataset=paths", "--out=x.csv")[2]
    assert reverser.translate([]).empty


def test_a_probe_finds_what_the_encoder_holds(reverser, command):
    # Every word hangs on the one "a", wherever that is. The order of the words says nothing of it.
    random, text = np.random.RandomState(0), ""
    for _ in range(4000):
        words = random.permutation(["a", *random.choice(list("bcdef"), 4, replace=False)])
        text += conllu([(word, 0 if word == "a" else list(words).index("a") + 1) for word in words])
    Path("stars.conllu").write_text(text)
    before = loop.copied(reverser.networks[0].state_dict())
    scores = reverser.probe("stars.conllu")
    assert list(scores.index) == ["trained", "untrained", "linear chain"]
    assert scores.root["trained"] > 0.9 > 0.35 > scores.root["linear chain"]
    assert scores.uuas["trained"] > 0.8 > 0.5 > scores.uuas["linear chain"]
    assert all(torch.equal(before[name], value) for name, value in reverser.networks[0].state_dict().items())

    Path("few.conllu").write_text("\n\n".join(text.split("\n\n")[:20]))
    assert "Root%" in command("probe", reverser.path, "--treebank=few.conllu")[1]
    assert json.loads(command("probe", reverser.path, "--treebank=few.conllu", "--json")[1]).keys() == set(scores.index)


def test_held_out_sentences_reach_neither_training_nor_the_vocabulary(caplog):
    text = {name: [*lines, "a " * 9, lines[0]] for name, lines in reversals(60).items()}
    text |= {"max_length": 8, "test_source": ["ж"], "test_translation": ["ж"]}
    problem = plan_of(**text).problem
    train, val, _ = (set(problem.dataset.sources[items]) for items in problem.splits[0])
    assert val
    assert not train & val
    run = hyperform.fit(**TINY | text | {"epochs": 1})
    assert "line 61: not trained on" in caplog.text
    assert run.metrics["skipped_pairs"] == [1]
    run.translate(["a", "ж"])
    assert "line 2: letters that training never saw" in caplog.text


def test_held_out_text_that_inflates_or_lowers_the_score_is_named():
    text = reversals(40)
    held = {"source": [text["source"][0], "a"], "translation": ["A", "b"]}
    plan = plan_of(**text, **{f"{part}_{side}": held[side] for part in ("val", "test") for side in held})
    assert plan.task.warnings(plan.problem) == [
        "1 of 2 validation sentences are in training too.",
        "1 of 2 test sentences are in training too.",
        "2 of 2 test sentences are in validation too.",
        "The held-out translations have capitals and the training ones have none, which lowers BLEU.",
    ]


def test_a_language_that_needs_many_more_pieces_is_not_cut_off():
    long = " ".join("abcdefghijklmnopqrstuvwx")
    held = {
        f"{part}_{side}": [text] for part in ("val", "test") for side, text in (("source", "Y"), ("translation", long))
    }
    run = hyperform.fit(
        source=["y"] * 200, translation=[long] * 200, **held, **SMALL, epochs=3, model="hybonet", beam=1
    )
    assert list(run.predictions.prediction) == [long, long]


@pytest.mark.parametrize("model", ["hkn", "transformer"])
def test_a_stopped_run_translates_and_ends_as_an_unbroken_one(model, tmp_path, monkeypatch, threads):
    threads(1)
    whole, keep = hyperform.fit(**TINY, model=model), Checkpoint.keep

    def keep_and_stop(checkpoint, state):
        keep(checkpoint, state)
        if len(state.history) == 2:
            raise KeyboardInterrupt

    with monkeypatch.context() as patch:
        patch.setattr(Checkpoint, "keep", keep_and_stop)
        with pytest.raises(KeyboardInterrupt):
            hyperform.fit(**TINY, model=model, out=tmp_path / "run")
    early = hyperform.load(tmp_path / "run")
    assert (early.metrics["test"], len(early.translate(["a b"]))) == ([None], 1)
    with pytest.raises(InputError, match="other data"):
        hyperform.fit(**reversals(40, seed=1), out=tmp_path / "run", resume=True)
    # The run goes on with the vocabulary that it has stored.
    monkeypatch.setattr("sentencepiece.SentencePieceTrainer", None)
    resumed = hyperform.fit(**reversals(40), out=tmp_path / "run", resume=True)
    assert_frame_equal(resumed.history, whole.history)
    assert resumed.metrics == whole.metrics
    assert not (tmp_path / "run/checkpoint").exists()


def test_translators_are_compared_and_tuned_as_other_models_are(tmp_path):
    options = TINY | {"epochs": 1, "beam": 1}
    table = hyperform.compare(models="hybonet,transformer", **options).table
    assert table.test[1] == hyperform.fit(model="transformer", **options).metrics["test_mean"]
    best = hyperform.tune(out=tmp_path, trials=2, model="transformer", **options)
    assert hyperform.fit(**reversals(40), **best).metrics["val"] == [
        pytest.approx(max(t.value for t in trials_of(tmp_path)))
    ]


def test_two_processes_train_as_one():
    alone, together = (hyperform.fit(**TINY | {"dropout": 0.0, "epochs": 1}, devices=count) for count in (1, 2))
    assert together.history.val_loss[0] == pytest.approx(alone.history.val_loss[0], rel=1e-3)


def test_markup_stays_text_in_the_report(tmp_path, reports):
    marked = {"test_source": ["<script>a</script>"], "test_translation": ["=b"], "epochs": 1}
    run = hyperform.fit(**TINY | marked, out=tmp_path / "run")
    page = (run.path / "report.html").read_text()
    assert "<script>" not in page
    assert "&lt;script&gt;a" in page
    assert hyperform.load(run.path).predictions.target.iloc[-1] == "=b"


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"translation": None}, "both --source and --translation"),
        ({"val_source": ["a"]}, "both --val-source and --val-translation"),
        ({"model": "gcn"}, "must be one of hkn, hybonet, transformer"),
        ({"heads": 3}, "multiple of --heads"),
        ({"splits": 3}, "--splits does not apply"),
        ({"target": "x"}, "--target does not apply"),
        ({"max_length": 2}, "every pair has more than 2"),
        ({name: [f"{line} " * 999 for line in lines] for name, lines in reversals(9).items()}, "one sentence a line"),
        ({"source": ["a"] * 40}, "too few different"),
    ],
)
def test_a_mistake_is_named(change, cause):
    with pytest.raises(InputError, match=cause):
        hyperform.fit(**TINY | change)


@pytest.mark.parametrize(
    "options", [{"model": "transformer"}, {"beam": 2}, {"metric": "bleu"}, {"task": "translation"}]
)
def test_a_graph_refuses_what_is_for_text(options):
    with pytest.raises(InputError, match=r"ranslation|does not apply"):
        hyperform.fit("disease-tree", **options)


@pytest.mark.parametrize(
    "config", sorted(Path(__file__).parents[2].glob("examples/*.toml")), ids=lambda path: path.stem
)
def test_the_papers_sizes_are_valid_configs(config):
    assert plan_of(**reversals(40), config=config).options.layers == 6


def test_batches_hold_each_row_once_within_the_tokens():
    lengths = np.random.RandomState(0).randint(1, 30, (200, 2))
    first, second = (token_batches(lengths, 100, shuffle=True) for _ in range(2))
    assert sorted(np.concatenate(first)) == list(range(200))
    assert max(len(rows) * lengths[rows].max() for rows in first) <= 100
    assert sorted(map(len, first)) == sorted(map(len, second))


def test_the_rate_warms_up_and_falls_as_the_inverse_root():
    schedule = Schedule(epochs=10, patience=0, lr=2.0, weight_decay=0, warmup=0.1)
    assert [schedule.rate(1, step, 100) for step in (25, 100, 400)] == [0.5, 2.0, 1.0]


def test_tree_scores_by_hand(tmp_path):
    # a <- b -> c -> d, with a full stop on b; and two words, which are too few for the correlations.
    (tmp_path / "t").write_text(conllu(zip("abcd.", [2, 0, 2, 3, 2], strict=True)) + conllu([("a", 0), ("b", 1)]))
    trees = read_treebank(tmp_path / "t")
    assert tree_scores(trees, [(t.distances, t.depths) for t in trees]) == dict.fromkeys(
        ["uuas", "dspr", "root", "nspr"], 1
    )
    # The words lie on a line as a, c, d, b, and the full stop is the shallowest.
    line = np.array([0.0, 7, 1, 3, -2])
    distances = abs(line - line[:, None])
    scores = tree_scores(trees, [(distances, line), (np.zeros((2, 2)), np.array([0, 1]))])
    rows = [spearmanr(*pair).statistic for pair in zip(distances, trees[0].distances, strict=True)]
    nspr = spearmanr(line, [1, 0, 1, 2, 1]).statistic
    assert scores == pytest.approx({"uuas": 2 / 4, "dspr": np.mean(rows), "root": 1 / 2, "nspr": nspr})
