"""What a run of translation will do, settled and checked before any training."""

import hashlib
import json
import logging
from dataclasses import dataclass, fields, replace
from typing import Any

import numpy as np

from hyperform.data import named
from hyperform.data.parallel import Corpus, has_capitals, read_corpus
from hyperform.data.splits import hold_out, repeats
from hyperform.data.vocabulary import Vocabulary
from hyperform.errors import InputError, check_choice, listing, require
from hyperform.options import TEXTS, Inputs, Options, flag

_log = logging.getLogger("hyperform")

_DEFAULTS: dict[str, Any] = {
    **{"task": "translation", "model": "hkn", "metric": "bleu", "bleu_tokenizer": "13a", "beam": 4},
    **{"hidden": 64, "layers": 3, "heads": 4, "feed_forward": 256, "dropout": 0.1},
    **{"vocabulary": 4000, "max_length": 256, "batch_size": 1024, "epochs": 16, "patience": 10, "average": 1.0},
    **{"lr": 0.008, "weight_decay": 0.0, "warmup": 0.1, "clip": 0.5, "label_smoothing": 0.1},
}
_BY_MODEL: dict[str, dict[str, Any]] = {"hkn": {"kernel_size": 4}, "hybonet": {}, "transformer": {}}


@dataclass(frozen=True)
class TranslationPlan:
    corpus: Corpus  # with all three parts
    options: Options
    vocabulary: Vocabulary
    train: list[tuple[list[int], list[int]]]  # the pairs that are not too long, as pieces

    def digest(self) -> str:
        digest = hashlib.sha256()
        for pairs in self.corpus.parts.values():
            digest.update(json.dumps([pair[1:] for pair in pairs]).encode())
        return digest.hexdigest()

    def source(self) -> dict[str, Any]:
        """What the run folder says of the input."""
        _, *sides = zip(*self.corpus.parts["train"], strict=True)
        lower_case = [not has_capitals(side) for side in sides]
        stretch = max(2.0, np.quantile([(len(b) + 1) / (len(a) + 1) for a, b in self.train], 0.99).item())
        sizes = {part: len(pairs) for part, pairs in self.corpus.parts.items()} | {"train": len(self.train)}
        facts = {"name": self.corpus.name, "notes": self.corpus.notes, "digest": self.digest()}
        return facts | {"sizes": sizes, "lower_case": lower_case, "stretch": stretch}

    def describe(self) -> None:
        sizes = "{train:,} training, {val:,} validation and {test:,} test".format(**self.source()["sizes"])
        _log.info("%s: %s pairs of sentences", self.corpus.name, sizes)
        _log.info("Task: translation, with %s pieces for both languages", f"{len(self.vocabulary):,}")
        for note in self.corpus.notes:
            _log.warning("%s", note)


def is_asked(data: Any, inputs: Inputs, options: Options) -> bool:
    name = data if isinstance(data, str) else inputs.dataset
    return bool(options.task == "translation" or inputs.given() & set(TEXTS) or (name and named.is_corpus(name)))


def make_plan(data: Any, inputs: Inputs, options: Options, vocabulary: Vocabulary | None = None) -> TranslationPlan:
    """A run that is resumed gives its `vocabulary`."""
    require("sacrebleu", "translation")
    corpus = _read(data, inputs)
    options = _filled(options, corpus)
    corpus = _completed(corpus, options.seed)
    pairs, most = corpus.parts["train"], options.max_length or 0
    vocabulary = vocabulary or Vocabulary.fit([text for pair in pairs for text in pair[1:]], options.vocabulary or 0)
    encoded = list(zip(*(vocabulary.encode([pair[side] for pair in pairs]) for side in (1, 2)), strict=True))  # type: ignore[misc]
    if long := [pair.line for pair, sides in zip(pairs, encoded, strict=True) if max(map(len, sides)) > most]:
        if len(long) == len(pairs):
            raise InputError(f"{corpus.name}: every pair has more than {most} pieces. Give one sentence a line.")
        corpus.notes.append(
            f"{corpus.name}, line {listing(long, 5)}: not trained on, for having more than --max-length {most} pieces."
        )
    corpus.notes += repeats({part: [pair.source for pair in own] for part, own in corpus.parts.items()})
    held = corpus.parts["val"] + corpus.parts["test"]
    if has_capitals(pair.translation for pair in held) and not has_capitals(pair.translation for pair in pairs):
        corpus.notes.append("The held-out translations have capitals and training's have none, which lowers BLEU.")
    train: Any = [sides for sides in encoded if max(map(len, sides)) <= most]
    return TranslationPlan(corpus, options, vocabulary, train)


def _read(data: Any, inputs: Inputs) -> Corpus:
    for name in sorted(inputs.given() - {*TEXTS, "dataset", "data_root"}):
        raise InputError(f"{flag(name)} does not apply to translation.")
    if (wanted := inputs.dataset if data is None else data) is not None:
        if not (isinstance(wanted, str) and named.is_corpus(wanted)) or inputs.given() & set(TEXTS):
            raise InputError("Translation takes --source and --translation, or else --dataset multi30k.")
        return named.read_corpus(wanted, inputs.data_root)
    files = {}
    for part, names in zip(("train", "val", "test"), zip(TEXTS[::2], TEXTS[1::2], strict=True), strict=True):
        if inputs.given() >= set(names):
            files[part] = getattr(inputs, names[0]), getattr(inputs, names[1])
        elif part == "train" or inputs.given() & set(names):
            raise InputError(f"Give both {flag(names[0])} and {flag(names[1])}, with one sentence a line.")
    return read_corpus(files)


def _filled(options: Options, corpus: Corpus) -> Options:
    check_choice("For translation, --model", model := options.model or _DEFAULTS["model"], _BY_MODEL)
    for name in ("task", "metric"):
        check_choice(f"For sentences, {flag(name)}", getattr(options, name) or _DEFAULTS[name], [_DEFAULTS[name]])
    defaults = _DEFAULTS | _BY_MODEL[model] | corpus.defaults
    for setting in fields(options):
        if setting.name not in {*defaults, "seed", "device"} and getattr(options, setting.name) != setting.default:
            raise InputError(f"{flag(setting.name)} does not apply to translation with the model {model}.")
    options = replace(options, **{name: value for name, value in defaults.items() if getattr(options, name) is None})
    if (options.hidden or 0) % (options.heads or 1):
        raise InputError(f"--hidden {options.hidden} must be a multiple of --heads {options.heads}.")
    return options


def _completed(corpus: Corpus, seed: int) -> Corpus:
    """Each part that is not given comes out of the training pairs."""
    parts = dict(corpus.parts)
    for part in ("test", "val"):
        if part not in parts:
            parts["train"], parts[part] = hold_out(parts["train"], lambda pair: pair.source, seed, corpus.name)
    return replace(corpus, parts={part: parts[part] for part in ("train", "val", "test")})
