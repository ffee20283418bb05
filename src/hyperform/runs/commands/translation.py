"""The commands of a translator's run."""

import logging
from pathlib import Path

import pandas as pd

from hyperform.data.dataset import Layout
from hyperform.data.kinds.sentences import aligned, has_capitals, name_of, read_lines
from hyperform.errors import InputError, listing
from hyperform.learners.base import Learner
from hyperform.learners.translator import probing
from hyperform.learners.translator.learner import VOCABULARY_FILE, Translator
from hyperform.learners.translator.treebank import read_treebanks
from hyperform.models.transformer import UNKNOWN
from hyperform.options import JsonObject, Source
from hyperform.runs.commands.base import Commands, Query
from hyperform.runs.plan import Plan
from hyperform.runs.results import Results
from hyperform.tasks.translation.metrics import bleu

_log = logging.getLogger("hyperform")


class TranslationCommands(Commands):
    offered = ("translate", "probe")
    report_sections = ("corpus", "bleu", "worst", "greedy_curves", "sentences")
    file_names = checkpoint_file_names = (VOCABULARY_FILE,)

    def record_input(self, plan: Plan) -> tuple[JsonObject, Layout | None]:
        """Text has no layout of columns. The splits' sizes are stored, as predictions.csv has no training pairs."""
        source, _ = super().record_input(plan)
        sizes = {part: len(items) for part, items in plan.problem.splits[0]._asdict().items()}
        return source | {"sizes": sizes}, None

    def trivial_scores(self, results: Results) -> dict[str, list[float]]:
        """The trivial baseline copies the source."""
        test = results.predictions.query("split == 'test'")
        tokenizer = _translator(results.learners[0]).options.bleu_tokenizer
        return {"bleu": [bleu(test.source, test.target, tokenizer).score]}

    def translate(self, query: Query, source: Source, reference: Source, beam: int | None) -> pd.DataFrame:
        translator = _translator(query.learner)
        lines, name = read_lines(source, "source"), name_of(source, "source")
        references = [] if reference is None else _read_references(translator, reference, lines, name)
        _warn_of_changed_lines(translator, lines, name)
        translations = translator.translate(lines, beam or translator.options.beam, query.device)
        rows = pd.DataFrame({"source": lines, "translation": translations}, dtype=object)
        if references:
            score = bleu(translations[: len(references)], references, translator.options.bleu_tokenizer)
            rows.attrs |= {"bleu": score.score, "signature": score.signature}
        return rows

    def probe(self, query: Query, treebanks: tuple[Source, Source, Source], seed: int) -> pd.DataFrame:
        train, val, test = treebanks
        if not (
            isinstance(train, str | Path) and isinstance(val, str | Path | None) and isinstance(test, str | Path | None)
        ):
            raise InputError("Each treebank must be the name of a CoNLL-U file.")
        trees = read_treebanks(train, val, test, seed)
        return probing.probe(_translator(query.learner), trees, seed, query.device, query.progress)


def _translator(learner: Learner) -> Translator:
    assert isinstance(learner, Translator)
    return learner


def _read_references(translator: Translator, reference: Source, lines: list[str], source_name: str) -> list[str]:
    """The true translation of each line. Empty lines at the end of the source may have none."""
    name = name_of(reference, "reference")
    references = [text for _, text in aligned(lines, read_lines(reference, "reference"), [source_name, name])]
    if not any(references):
        raise InputError(f"{name} has no sentence to score against.")
    _, writes_lower_case = translator.languages.lower_case
    if writes_lower_case and has_capitals(references):
        _log.warning("The reference has capitals, which the model never writes. That lowers BLEU.")
    return references


def _warn_of_changed_lines(translator: Translator, lines: list[str], name: str) -> None:
    """Warn of the lines that the model reads in lower case, in several segments, or without some of their letters."""
    reads_lower_case, _ = translator.languages.lower_case
    if reads_lower_case and has_capitals(lines):
        _log.warning("%s is read in lower case, as the model has seen no capitals.", name)
    numbered = list(enumerate(translator.languages.source_segments(lines, translator.options.max_length), 1))
    if too_long := [number for number, segments in numbered if len(segments) > 1]:
        _log.warning("%s, line %s: longer than --max-length, and translated in parts.", name, listing(too_long, 5))
    if unknown := [number for number, segments in numbered if any(UNKNOWN in segment for segment in segments)]:
        _log.warning("%s, line %s: letters that training never saw, which are lost.", name, listing(unknown, 5))
