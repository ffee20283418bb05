"""The run folder of a translator. What is written here must open in every later release: see docs/runs.md."""

import json
from pathlib import Path
from typing import Any

import safetensors.torch

from hyperform.data.vocabulary import Vocabulary
from hyperform.data.writing import write_bytes, write_json, write_table
from hyperform.options import Options
from hyperform.training import folder, unfinished
from hyperform.training.loop import copied
from hyperform.training.translation.plan import TranslationPlan
from hyperform.training.translation.task import Translated
from hyperform.training.translation.translator import Translator

VOCABULARY = "vocabulary.model"


def holds_translator(out: Path) -> bool:
    with folder.opening(out):
        return folder.read_config(out)["options"]["task"] == "translation"


def begin(plan: TranslationPlan, checkpoint: Path) -> dict[str, Any]:
    """As `unfinished.begin`."""
    write_bytes(plan.vocabulary.content, checkpoint / VOCABULARY)
    return folder.config_of(plan.options, None, plan.source())


def save(results: Translated, out: Path) -> None:
    translator = results.translator
    write_bytes(safetensors.torch.save(copied(translator.network.cpu().state_dict())), out / "weights-0.safetensors")
    write_bytes(translator.vocabulary.content, out / VOCABULARY)
    for name in ("predictions", "history"):
        write_table(getattr(results, name), out / f"{name}.csv")
    write_json(results.metrics, out / "metrics.json")
    # The config comes last: a folder that has one is whole.
    write_json(folder.config_of(translator.options, None, results.source), out / "config.json")


def read_vocabulary(out: Path) -> Vocabulary:
    with folder.opening(out):
        place = out if folder.is_finished(out) else out / folder.CHECKPOINT
        vocabulary = Vocabulary((place / VOCABULARY).read_bytes())
        if not vocabulary.content or not len(vocabulary):
            raise ValueError(f"{VOCABULARY} is empty")
    return vocabulary


def load(out: Path) -> Translated:
    """The run, or if it is unfinished its best network so far."""
    config, vocabulary = folder.read_config(out), read_vocabulary(out)
    with folder.opening(out):
        options = Options(**config["options"])
        translator = Translator.new(options, vocabulary, config["source"])
        if not folder.is_finished(out):
            _, state = unfinished.trainings(out)[0]
            translator.network.load_state_dict(state.best)
            return Translated.unscored(translator, config["source"], state.history)
        translator.network.load_state_dict(safetensors.torch.load((out / "weights-0.safetensors").read_bytes()))
        predictions = folder.read_csv(out / "predictions.csv", ["id", "split", "source", "target", "prediction"])
        metrics, history = json.loads((out / "metrics.json").read_bytes()), folder.read_csv(out / "history.csv")
        return Translated(translator, config["source"], metrics, predictions.fillna(""), history)
