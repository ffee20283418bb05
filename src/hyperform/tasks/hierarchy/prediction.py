"""What a learner of a hierarchy predicts."""

from typing import NamedTuple

import numpy as np

from hyperform.tasks.embed.scoring import MapPrediction


class Placements(NamedTuple):
    """For each of some terms, a score of every term of the hierarchy as its parent. An impossible parent has -inf."""

    scores: np.ndarray  # [items, terms]: the model's log probabilities
    text_scores: np.ndarray  # [items, terms]: the baseline, which is the cosine similarity of the two texts
    best_parents: np.ndarray  # [items]: the model's first choice


class HierarchyPrediction(NamedTuple):
    """How well a learner's points keep the hierarchy, and where it places some terms.

    Attributes:
        reconstruction: The mean average precision with which distance ranks each term's ancestors before all other
            terms. The points are trained on every link, so it is the same whichever items are predicted.
        points: Those of all the terms, if they are to keep distances.
        placements: None if the learner has read no text.
    """

    reconstruction: float
    points: MapPrediction | None
    placements: Placements | None
