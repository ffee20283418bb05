"""The options of placing new terms in a hierarchy."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Self

from pydantic import Field

from hyperform.errors import InputError
from hyperform.learners.options import Options
from hyperform.options import OptionValues
from hyperform.tasks.hierarchy.metrics import PLACING_METRICS, points_metric

if TYPE_CHECKING:
    from hyperform.learners.profile import Profile

# The values of --text-model that name no pretrained model.
TFIDF, NO_TEXT = "tfidf", "none"


class PlacingOptions(Options):
    """The options that every model of a hierarchy has, since placing does not depend on the model's points."""

    text_model: str = Field(
        TFIDF,
        description="What reads the terms' text: tfidf (default); in addition a sentence-transformers model, by its "
        "name on the Hugging Face Hub or its folder; or none, to train only the points.",
    )
    distance: bool = Field(
        True,
        description="Place new terms also by their hyperbolic distance under an HKConv encoder, which is slower. "
        "Default: only with a pretrained --text-model.",
    )
    no_distance: bool = Field(False, description="Place new terms without that encoder, even with a --text-model.")

    @classmethod
    def defaults(cls, profile: Profile, given: OptionValues) -> OptionValues:
        text_model = given.get("text_model", TFIDF)
        if given.get("distance") and given.get("no_distance"):
            raise InputError("Give --distance or --no-distance, not both.")
        # Without text nothing is placed, so `distance` stays unset.
        defaults: OptionValues = {"distance": None}
        if text_model != NO_TEXT:
            defaults["distance"] = text_model != TFIDF and not given.get("no_distance")
        if text_model == NO_TEXT or not len(profile.problem.splits[0].test):
            if given.get("metric") in PLACING_METRICS:
                raise InputError(
                    f"--metric {given['metric']} scores the placing of terms, which needs ten leaves with text, and a "
                    "--text-model."
                )
            defaults["metric"] = points_metric(given.get("preserve"))
        return defaults

    @classmethod
    def resolve(cls, model: str, profile: Profile, given: OptionValues) -> Self:
        """Also check that a pretrained model can be loaded safely, and make its folder's path absolute."""
        options = super().resolve(model, profile, given)
        if options.pretrained_model is None:
            return options
        from hyperform.learners.placer.text_model import require_library

        require_library()
        folder = Path(options.pretrained_model).expanduser()
        return options.updated({"text_model": str(folder.absolute())}) if folder.is_dir() else options

    @property
    def pretrained_model(self) -> str | None:
        """The name or the folder of the sentence-transformers model, if there is one."""
        return None if self.text_model in (TFIDF, NO_TEXT) else self.text_model

    @property
    def uses_encoder(self) -> bool:
        return self.distance and not self.no_distance
