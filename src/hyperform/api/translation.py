"""A trained translator."""

import logging
from dataclasses import replace
from pathlib import Path
from typing import Any, NoReturn

import pandas as pd
from torch import nn

from hyperform.api.run import Run
from hyperform.data.parallel import aligned, has_capitals, name_of, read_lines
from hyperform.errors import InputError, listing
from hyperform.models.transformer import UNKNOWN
from hyperform.options import Options, Source
from hyperform.training.console import Progress
from hyperform.training.member import find_device
from hyperform.training.translation import folder, probing
from hyperform.training.translation.translator import Translator, bleu

_log = logging.getLogger("hyperform")


class TranslationRun(Run):
    """It has `translate` and `probe` in the place of `predict`, `evaluate` and `embed`."""

    _results: Any

    @property
    def networks(self) -> list[nn.Module]:
        return [self._results.translator.network]

    def translate(
        self,
        source: Source,
        reference: Source = None,
        beam: int | None = None,
        device: str = "auto",
        verbose: bool = False,
    ) -> pd.DataFrame:
        translator = self._on(device)
        options = replace(translator.options, beam=Options(beam=beam).beam or translator.options.beam)
        with Progress(verbose):
            lines, name = read_lines(source, "source"), name_of(source, "source")
            if reference is not None:
                pairs = aligned(lines, read_lines(reference, "reference"), [name, name_of(reference, "reference")])
                if not any(text for _, text in pairs):
                    raise InputError(f"{name_of(reference, 'reference')} has no sentence to score against.")
                if translator.lower_case[1] and has_capitals(text for _, text in pairs):
                    _log.warning("The reference has capitals, which the model never writes. That lowers BLEU.")
            _warn(translator, lines, name)
            found = translator.translate(lines, options.beam or 1)
        rows = pd.DataFrame({"source": lines, "translation": found}, dtype=object)
        if reference is not None:
            score = bleu(found[: len(pairs)], [text for _, text in pairs], options.bleu_tokenizer)
            rows.attrs["bleu"], rows.attrs["signature"] = score
        return rows

    def probe(
        self,
        treebank: str | Path,
        val_treebank: str | Path | None = None,
        test_treebank: str | Path | None = None,
        seed: int = 0,
        device: str = "auto",
        verbose: bool = False,
    ) -> pd.DataFrame:
        translator, seed = self._on(device), Options(seed=seed).seed
        with Progress(verbose) as progress:
            parts = probing.read_parts(treebank, val_treebank, test_treebank, seed)
            return probing.probe(translator, parts, seed, progress)

    def _on(self, device: str) -> Translator:
        self._results.translator.network.to(find_device(device))
        return self._results.translator

    def _write(self, out: Path) -> None:
        folder.save(self._results, out)

    def _refuse(self, *arguments: Any, **options: Any) -> NoReturn:
        raise InputError("This run is a translator. Use translate, which with --reference also scores.")

    predict = evaluate = embed = _refuse


def _warn(translator: Translator, lines: list[str], name: str) -> None:
    """Say which lines the model does not take as they are."""
    if translator.lower_case[0] and has_capitals(lines):
        _log.warning("%s is read in lower case, as the model has seen no capitals.", name)
    numbered = list(enumerate(translator.parts(lines), 1))
    if long := [number for number, parts in numbered if len(parts) > 1]:
        _log.warning("%s, line %s: longer than --max-length, and translated in parts.", name, listing(long, 5))
    if strange := [number for number, parts in numbered if any(UNKNOWN in part for part in parts)]:
        _log.warning("%s, line %s: letters that training never saw, which are lost.", name, listing(strange, 5))
