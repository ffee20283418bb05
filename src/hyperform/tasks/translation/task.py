"""The task of translating sentences."""

import hashlib
import json
import logging
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from hyperform.data.dataset import Dataset, Split
from hyperform.io.writing import opening, read_csv
from hyperform.data.kinds.sentences import Corpus, aligned, has_capitals, name_of, read_lines
from hyperform.data.splits import Problem, Scoring, hold_out, repeats
from hyperform.data.vocabulary import Vocabulary
from hyperform.errors import InputError, check_choice, listing, require
from hyperform.recipes.base import Settings
from hyperform.options import Source, Values
from hyperform.tasks.base import Query, Task
from hyperform.tasks.translation import probing
from hyperform.tasks.translation.translator import VOCABULARY, bleu, text_facts

_log = logging.getLogger("hyperform")


@dataclass(frozen=True)
class TranslationSettings:
    vocabulary: int = 4000
    max_length: int = 256
    label_smoothing: float = 0.1
    beam: int = 4
    bleu_tokenizer: str = "13a"


class TranslationTask(Task):
    settings_class = TranslationSettings
    predicted_by = f"{__package__}.translator:Translator"
    scoring = ("metric",)
    metrics = {"bleu": True}
    baselines = ("hybonet", "transformer")
    commands = {"translate": ("source", "reference", "beam"), "probe": ("treebanks", "seed")}
    report_sections = ("corpus", "bleu", "greedy_curves", "sentences")
    input_files = (VOCABULARY,)
    columns = ("run", "id", "split", "source", "target", "prediction")

    def pose(self, dataset: Corpus, scoring: Scoring) -> Problem:
        """Each part that is not given comes out of the training pairs."""
        require("sacrebleu", "translation")
        check_choice("For sentences, --metric", scoring.metric or "bleu", self.metrics)
        parts = {part: items.tolist() for part, items in dataset.splits[0]._asdict().items()}
        for part in ("test", "val"):
            if not parts[part]:
                parts["train"], parts[part] = hold_out(parts["train"], dataset.sources.item, scoring.seed, dataset.name)
        split = Split(*map(np.array, parts.values()))
        return Problem(dataset, np.arange(len(dataset.ids)), [split], Scoring(metric="bleu", seed=scoring.seed))

    def defaults(self, dataset: Dataset) -> Values:
        return super().defaults(dataset) | dataset.defaults

    def prepared(self, problem: Problem, settings: Settings, stored: Path | None) -> Problem:
        """Learn the vocabulary from the training pairs, and cut into pieces those that are not too long."""
        corpus, train, most = _corpus(problem), problem.splits[0].train, settings.of_task.max_length
        sides = corpus.sources[train].tolist(), corpus.translations[train].tolist()
        if stored is None:
            texts = [text for pair in zip(*sides, strict=True) for text in pair]
            vocabulary = Vocabulary.fit(texts, settings.of_task.vocabulary)
        else:
            with opening(stored):
                vocabulary = Vocabulary.restore((stored / VOCABULARY).read_bytes())
        encoded = zip(train.tolist(), *map(vocabulary.encode, sides), strict=True)
        if not (pieces := {item: (a, b) for item, a, b in encoded if max(len(a), len(b)) <= most}):
            raise InputError(f"{corpus.name}: every pair has more than {most} pieces. Give one sentence a line.")
        return replace(problem, dataset=replace(corpus, vocabulary=vocabulary, pieces=pieces))

    def describe(self, problem: Problem) -> str:
        return f"translation, with {len(_corpus(problem).vocabulary):,} pieces for both languages"

    def warnings(self, problem: Problem, settings: Settings) -> list[str]:
        corpus, split, notes = _corpus(problem), problem.splits[0], []
        if long := [corpus.ids[item] for item in split.train if item not in corpus.pieces]:
            cause = f"for having more than --max-length {settings.of_task.max_length} pieces"
            notes.append(f"{corpus.name}, line {listing(long, 5)}: not trained on, {cause}.")
        notes += repeats({part: corpus.sources[items].tolist() for part, items in split._asdict().items()})
        held_out = corpus.translations[np.concatenate([split.val, split.test])]
        if has_capitals(held_out) and not has_capitals(corpus.translations[split.train]):
            notes.append("The held-out translations have capitals and training's have none, which lowers BLEU.")
        return notes

    def digest(self, problem: Problem) -> str:
        corpus, digest = _corpus(problem), hashlib.sha256()
        for items in problem.splits[0]:
            digest.update(json.dumps(np.c_[corpus.sources[items], corpus.translations[items]].tolist()).encode())
        return digest.hexdigest()

    def record(self, problem: Problem) -> tuple[dict[str, Any], None]:
        corpus, split = _corpus(problem), problem.splits[0]
        sizes = {"train": len(corpus.pieces), "val": len(split.val), "test": len(split.test)}
        return super().record(problem)[0] | {"sizes": sizes} | text_facts(corpus, split.train), None

    def files(self, problem: Problem, refit: bool) -> dict[str, Any]:
        return {VOCABULARY: _corpus(problem).vocabulary.content}

    def summarised(self, metrics: dict[str, Any], settings: list[Settings]) -> dict[str, Any]:
        """BLEU is the only score, and comes with sacreBLEU's signature."""
        own = {"signature": bleu([""], [""], settings[0].of_task.bleu_tokenizer)[1]} if metrics["finished"] else {}
        return {key: value for key, value in metrics.items() if key not in ("objective", "scores")} | own

    def read_predictions(self, path: Path, predictors: list[Any], files: dict[str, Any]) -> pd.DataFrame:
        return read_csv(path, self.columns[1:]).fillna("")

    def trivial_scores(self, rows: pd.DataFrame, predictors: list[Any]) -> dict[str, list[float]]:
        """The trivial baseline copies the source."""
        test = rows.query("split == 'test'")
        return {"bleu": [bleu(test.source, test.target, predictors[0].settings.of_task.bleu_tokenizer)[0]]}

    def translate(self, query: Query, source: Source = None, reference: Source = None, beam: int = 0) -> pd.DataFrame:
        translator = query.predictors[0]
        lines, name = read_lines(source, "source"), name_of(source, "source")
        if reference is not None:
            pairs = aligned(lines, read_lines(reference, "reference"), [name, name_of(reference, "reference")])
            if not any(references := [text for _, text in pairs]):
                raise InputError(f"{name_of(reference, 'reference')} has no sentence to score against.")
            if translator.lower_case[1] and has_capitals(references):
                _log.warning("The reference has capitals, which the model never writes. That lowers BLEU.")
        translator.warn(lines, name)
        found = translator.translate(lines, beam or translator.settings.of_task.beam)
        rows = pd.DataFrame({"source": lines, "translation": found}, dtype=object)
        if reference is not None:
            score = bleu(found[: len(references)], references, translator.settings.of_task.bleu_tokenizer)
            rows.attrs["bleu"], rows.attrs["signature"] = score
        return rows

    def probe(self, query: Query, treebanks: tuple[Source, Source, Source], seed: int = 0) -> pd.DataFrame:
        parts = probing.read_parts(*treebanks, seed)
        return probing.probe(query.predictors[0], parts, seed, query.progress)


def _corpus(problem: Problem) -> Corpus:
    assert isinstance(problem.dataset, Corpus)
    return problem.dataset
