"""The splits, metric and table of predictions of translation."""

import hashlib
import json
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

from hyperform.data.dataset import Dataset, Split
from hyperform.data.kinds.sentences import Corpus, has_capitals
from hyperform.data.splits import Problem, Scoring, hold_out, repeats
from hyperform.errors import check_choice, require
from hyperform.io.writing import read_csv
from hyperform.options import JsonObject
from hyperform.tasks.base import Evaluation, Predict, Task
from hyperform.tasks.translation.metrics import bleu

_DEFAULT_TOKENIZER = "13a"


class TranslationTask(Task[list[str]]):
    """A learner predicts the translation of each item's source sentence. There is one split."""

    name = "translation"
    metrics = {"bleu": True}
    scoring_options = ("metric", "bleu_tokenizer")
    columns = ("run", "id", "split", "source", "target", "prediction")

    def make_splits(self, dataset: Dataset, scoring: Scoring) -> Problem:
        """Hold out test or validation pairs from the training pairs, unless the user has given them."""
        corpus = _corpus(dataset)
        require("sacrebleu", "translation")
        check_choice("For sentences, --metric", scoring.metric or "bleu", self.metrics)
        train, val, test = (part.tolist() for part in corpus.splits[0])
        if not test:
            train, test = hold_out(train, corpus.sources.item, scoring.seed, corpus.name)
        if not val:
            train, val = hold_out(train, corpus.sources.item, scoring.seed, corpus.name)
        split = Split(np.array(train), np.array(val), np.array(test))
        tokenizer = scoring.bleu_tokenizer or corpus.defaults.get("bleu_tokenizer", _DEFAULT_TOKENIZER)
        scoring = Scoring(metric="bleu", seed=scoring.seed, bleu_tokenizer=tokenizer)
        return Problem(corpus, np.arange(len(corpus.ids)), [split], scoring)

    def digest(self, problem: Problem) -> str:
        corpus, digest = _corpus(problem.dataset), hashlib.sha256()
        for items in problem.splits[0]:
            digest.update(json.dumps(np.c_[corpus.sources[items], corpus.translations[items]].tolist()).encode())
        return digest.hexdigest()

    def describe(self, problem: Problem) -> str:
        return "translation"

    def warnings(self, problem: Problem) -> list[str]:
        corpus, split = _corpus(problem.dataset), problem.splits[0]
        notes = repeats({part: corpus.sources[items].tolist() for part, items in split._asdict().items()})
        held_out = corpus.translations[np.concatenate([split.val, split.test])]
        if has_capitals(held_out) and not has_capitals(corpus.translations[split.train]):
            notes.append("The held-out translations have capitals and the training ones have none, which lowers BLEU.")
        return notes

    def evaluate(
        self, problem: Problem, split: Split, predict: Predict[list[str]], validation: list[str] | None
    ) -> Evaluation:
        corpus, tokenizer = _corpus(problem.dataset), _tokenizer(problem)
        predictions = np.full(len(corpus.ids), "", dtype=object)
        for part in (split.val, split.test):
            predictions[part] = predict(corpus, part)
        items = np.concatenate([split.val, split.test])
        table = pd.DataFrame(
            {
                "id": corpus.ids[items],
                "split": np.repeat(["val", "test"], [len(split.val), len(split.test)]),
                "source": corpus.sources[items],
                "target": corpus.translations[items],
                "prediction": predictions[items],
            }
        )
        details = {"signature": bleu([""], [""], tokenizer).signature}
        return Evaluation(partial(_score, predictions, corpus.translations, tokenizer), table, details)

    def validation_score(
        self, problem: Problem, split: Split, predict: Predict[list[str]], validation: list[str] | None, metric: str
    ) -> float:
        corpus = _corpus(problem.dataset)
        return bleu(predict(corpus, split.val), corpus.translations[split.val], _tokenizer(problem)).score

    def summarise(self, metrics: JsonObject) -> JsonObject:
        """BLEU is the only score. With a single split, its signature needs no list."""
        summary = {key: value for key, value in metrics.items() if key not in ("objective", "scores")}
        return summary | {"signature": metrics["signature"][0]} if metrics["finished"] else summary

    def read_predictions(self, path: Path, metrics: JsonObject) -> pd.DataFrame:
        return read_csv(path, self.columns[1:]).fillna("")


def _corpus(dataset: Dataset) -> Corpus:
    assert isinstance(dataset, Corpus)
    return dataset


def _tokenizer(problem: Problem) -> str:
    assert problem.scoring.bleu_tokenizer is not None
    return problem.scoring.bleu_tokenizer


def _score(predictions: np.ndarray, references: np.ndarray, tokenizer: str, metric: str, items: np.ndarray) -> float:
    return bleu(predictions[items], references[items], tokenizer).score
