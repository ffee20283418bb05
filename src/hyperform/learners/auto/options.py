"""The options of auto."""

from __future__ import annotations

from typing import TYPE_CHECKING

from pydantic import ConfigDict, Field

from hyperform.learners.defaults import defaults_for
from hyperform.learners.options import SupervisedOptions, Workload
from hyperform.learners.rkf.options import RKFOptions
from hyperform.options import OptionValues

if TYPE_CHECKING:
    from hyperform.learners.base import Learner
    from hyperform.learners.profile import Profile

# Of auto's own options, those that its members take too.
_SHARED = ("seed", "device", "balance", "degree_features", "descriptors", "lift", "neighbours")


class AutoOptions(SupervisedOptions):
    """Beside its own options it takes any of its members', such as --epochs, and passes them on."""

    model_config = ConfigDict(extra="allow")
    reads_edge_features = True

    minutes: float | None = Field(
        None,
        gt=0,
        description="Give up members after this time on each split. The result then depends on the machine. Default: "
        "no clock, and members are chosen by their estimated work.",
    )
    coverage: float = Field(
        0.9, gt=0, lt=1, description="The share of new items that the sets or intervals are to cover. Default: 0.9."
    )

    @classmethod
    def applicable(cls, profile: Profile) -> list[str]:
        members = defaults_for(profile.kind, profile.task).members.values()
        of_members = [name for member in members for name in member.options_class.applicable(profile)]
        return list(dict.fromkeys([*super().applicable(profile), *of_members]))

    def learner_class(self) -> type[Learner]:
        from hyperform.learners.auto.learner import Auto

        return Auto

    def memory(self, load: Workload) -> float:
        """The memory of a ridge head, the largest of the members but for networks, which check their own."""
        return RKFOptions.model_construct().memory(load) if self.task == "graph" else 0.0

    def for_members(self) -> OptionValues:
        """The options that override the members' own, wherever they apply."""
        fields = type(self).model_fields
        shared = {name: getattr(self, name) for name in _SHARED if getattr(self, name) != fields[name].default}
        return shared | (self.model_extra or {})
