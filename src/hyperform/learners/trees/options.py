"""The options of forest and boost."""

from __future__ import annotations

import math
from typing import TYPE_CHECKING

from pydantic import Field

from hyperform.learners.options import SupervisedOptions, Workload
from hyperform.options import OptionValues

if TYPE_CHECKING:
    from hyperform.learners.base import Learner
    from hyperform.learners.profile import Profile

# Boosted trees see so many columns at most: those that correlate most with the target.
MOST_BOOSTED_COLUMNS = 512


class TreeOptions(SupervisedOptions):
    is_baseline = reads_edge_features = True

    trees: int = Field(500, ge=1, le=10_000, description="The number of trees, or for boost the most. Default: 500.")
    leaf_size: int = Field(1, ge=1, description="The fewest training items in a leaf. Default: 1, or for boost 10.")


class ForestOptions(TreeOptions):
    def learner_class(self) -> type[Learner]:
        from hyperform.learners.trees.forest import RandomForest

        return RandomForest

    def search_space(self, profile: Profile) -> OptionValues:
        return {"neighbours": [3, 5, 10, 20], "leaf_size": [1, 2, 3, 5, 10, 20]}

    def memory(self, load: Workload) -> float:
        return 100 * self.trees * load.items * self.splits / self.leaf_size

    def work(self, load: Workload) -> float:
        tried = load.row_width / 3 if self.objective == "regression" else math.sqrt(load.row_width)
        return load.targets * self.trees * (1e-3 + 9e-9 * tried * load.items * math.log2(1 + load.items))


class BoostOptions(TreeOptions):
    stops_early = True

    lr: float = Field(0.06, gt=0, description="The learning rate. Default: 0.06.")

    @classmethod
    def defaults(cls, profile: Profile, given: OptionValues) -> OptionValues:
        return super().defaults(profile, given) | {"leaf_size": 10, "descriptors": True}

    def learner_class(self) -> type[Learner]:
        from hyperform.learners.trees.boost import BoostedTrees

        return BoostedTrees

    def search_space(self, profile: Profile) -> OptionValues:
        return {"lr": (0.01, 0.3), "leaf_size": [2, 5, 10, 20, 50]}

    def memory(self, load: Workload) -> float:
        return 16 * MOST_BOOSTED_COLUMNS * load.items

    def work(self, load: Workload) -> float:
        columns = min(load.row_width, MOST_BOOSTED_COLUMNS)
        return load.outputs * min(self.trees, 200) * (1e-3 + 5e-9 * columns * load.items)
