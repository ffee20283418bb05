"""The relations of an ontology other than is_a, which count as links if --relations names them."""

from collections.abc import Collection
from typing import NamedTuple

from hyperform.errors import InputError, listing

_PART_OF = {"part_of", "bfo_0000050"}


class Relationship(NamedTuple):
    """One statement such as "finger part_of hand"."""

    child: str
    parent: str
    names: Collection[str]  # the id and the labels of its relation


def chosen_links(
    source: object, relationships: list[Relationship], requested: list[str] | None
) -> tuple[list[tuple[str, str]], list[str]]:
    """The links of the requested relations, and a note if links of part_of are left out."""
    wanted = {_normalised(name) for value in requested or () for name in value.split(",")} - {"is_a", "subclassof", ""}
    names_of = [set(map(_normalised, relationship.names)) for relationship in relationships]
    known = set().union(*names_of)
    if unknown := sorted(wanted - known):
        available = listing(sorted(known)) or "none"
        raise InputError(f"{source} has no relation {unknown[0]!r}. Beside is_a, it has: {available}.")
    links = [relationship[:2] for relationship, names in zip(relationships, names_of, strict=True) if names & wanted]
    left_out = sum("part_of" in names and not names & wanted for names in names_of)
    note = f"{source}: {left_out:,} part_of links are left out. To read them too, pass --relations part_of."
    return links, [note] if left_out else []


def _normalised(name: str) -> str:
    """One spelling for "part of", part_of and its id BFO:0000050, and likewise for other relations' names."""
    name = name.strip().lower().replace(" ", "_").replace(":", "_")
    return "part_of" if name in _PART_OF else name
