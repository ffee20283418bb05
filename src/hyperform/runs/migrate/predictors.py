"""A predictor as formats 1 and 2 stored it: one entry of the config's `members`, and one file of weights."""

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from torch import Tensor

from hyperform.learners.storage import Stored
from hyperform.options import JsonObject, OptionValues
from hyperform.runs.migrate.options import upgrade_options


class OldPredictor(NamedTuple):
    config: JsonObject  # the run's, upgraded
    member: JsonObject
    tensors: Mapping[str, Tensor]

    @property
    def old_options(self) -> OptionValues:
        """Its own options, or else the run's, with what validation chose."""
        return self.member.get("options", self.config["old_options"]) | self.member.get("chosen", {})

    @property
    def options(self) -> OptionValues:
        """The same as today's options."""
        return upgrade_options(self.old_options)


Upgrade = Callable[[OldPredictor], Stored]


def with_members(options: OptionValues, state: JsonObject, members: Sequence[Stored]) -> Stored:
    """A learner that has no tensors but its members'."""
    tensors = {
        f"members.{index}.{name}": tensor
        for index, member in enumerate(members)
        for name, tensor in member.tensors.items()
    }
    return Stored({"options": options, "state": state, "members": [member.record for member in members]}, tensors)


def as_ensemble(options: OptionValues, members: Sequence[Stored], weights: Sequence[float] | None = None) -> Stored:
    """The weighted mean of some learners, or the only one."""
    if len(members) == 1:
        return members[0]
    weights = weights or [1 / len(members)] * len(members)
    return with_members(options | {"ensemble": len(members)}, {"weights": list(weights)}, members)
