"""A learner with all its members as one JSON record and one set of tensors, and back."""

from collections.abc import Mapping
from typing import NamedTuple

from torch import Tensor

from hyperform.learners.base import Learner, State
from hyperform.learners.ensemble import learner_class
from hyperform.learners.registry import parse_options
from hyperform.options import JsonObject
from hyperform.training.loop import copied
from hyperform.training.processes import own_randomness


class Stored(NamedTuple):
    """A learner as a run folder or a checkpoint holds it.

    Attributes:
        record: Its `options`, the `state` that is JSON, and the records of any `members`.
        tensors: Its own under their names, and those of member 0 under "members.0.", and so on.
        files: Its and its members' files, by name.
    """

    record: JsonObject
    tensors: Mapping[str, Tensor]
    files: Mapping[str, object] = {}


def store(learner: Learner) -> Stored:
    state = learner.state()
    record = learner.record()
    tensors = {name: tensor.cpu() for name, tensor in copied(state.tensors).items()}
    files = dict(state.files)
    for index, member in enumerate(map(store, state.members)):
        record.setdefault("members", []).append(member.record)
        tensors |= {f"members.{index}.{name}": tensor for name, tensor in member.tensors.items()}
        files |= member.files
    return Stored(record, tensors, files)


def restore(stored: Stored) -> Learner:
    """The inverse of `store`."""
    members = [
        restore(Stored(record, under(f"members.{index}.", stored.tensors), stored.files))
        for index, record in enumerate(stored.record.get("members", []))
    ]
    tensors = {name: tensor for name, tensor in stored.tensors.items() if not name.startswith("members.")}
    options = parse_options(stored.record["options"])
    # Building a network draws its initial weights, which must not move the user's random generator.
    with own_randomness():
        return learner_class(options).from_state(options, State(stored.record["state"], tensors, members, stored.files))


def under(prefix: str, tensors: Mapping[str, Tensor]) -> dict[str, Tensor]:
    """The tensors whose names start with a prefix, under the rest of their names."""
    return {name.removeprefix(prefix): tensor for name, tensor in tensors.items() if name.startswith(prefix)}
