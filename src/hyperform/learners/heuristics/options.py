"""The options of heuristic."""

from __future__ import annotations

from typing import TYPE_CHECKING

from hyperform.learners.links.options import LinkOptions
from hyperform.options import OptionValues

if TYPE_CHECKING:
    from hyperform.learners.base import Learner
    from hyperform.learners.profile import Profile


class HeuristicOptions(LinkOptions):
    is_baseline = True

    def learner_class(self) -> type[Learner]:
        from hyperform.learners.heuristics.learner import HeuristicLearner

        return HeuristicLearner

    def search_space(self, profile: Profile) -> OptionValues:
        return self.ease_search_space if self.heuristic in (None, "ease") else {}
