"""Ontologies in the OBO flat file format, versions 1.2 and 1.4.

Only the tags that a hierarchy needs are parsed, because real files break the grammar in other lines.
"""

import re
from collections import defaultdict
from collections.abc import Iterator

from hyperform.data.inputs import Inputs
from hyperform.data.kinds.hierarchies.formats.relations import Relationship, chosen_links
from hyperform.data.kinds.hierarchies.terms import RawHierarchy, Term
from hyperform.errors import InputError
from hyperform.io.access import read_text
from hyperform.options import Source

_SYNONYM_TAGS = ("synonym", "exact_synonym", "narrow_synonym", "broad_synonym", "related_synonym")
_STANZA = re.compile(r"\[(\w+)]")
_QUOTED = re.compile(r'"((?:\\.|[^"\\])*)"')
# A value without quotation marks ends at its qualifiers in braces, or at a comment.
_UNQUOTED = re.compile(r"(?:\\.|[^!{\\]|\{(?![^}]*=))*")
# A link with such a qualifier holds only under a condition, such as in one species.
_CONDITION = re.compile(r"^[^!]*\{[^}]*\bgci_(relation|filler)\s*=")
_ESCAPES = {"n": " ", "t": " ", "W": " "}

_Tags = defaultdict[str, list[str]]  # the values of each tag, as they are written


def read_obo(inputs: Inputs) -> RawHierarchy:
    """Read the terms, their is_a links, and the relationships that --relations names.

    The genus of a logical definition is a parent too. A link to a term's `alt_id` leads to that term.
    """
    source = inputs.hierarchy
    stanzas = _read_stanzas(source)
    tags_of = stanzas["Term"]
    obsolete = {term_id for term_id, tags in tags_of.items() if "true" in map(_text, tags["is_obsolete"])}
    main_id = {_text(value): term_id for term_id, tags in tags_of.items() for value in tags["alt_id"]}
    main_id |= {term_id: term_id for term_id in tags_of.keys() - obsolete}

    terms = {}
    links = []
    relationships = []
    for term_id, tags in tags_of.items():
        synonyms = tuple(_text(value) for tag in _SYNONYM_TAGS for value in tags[tag])
        terms[term_id] = Term(_name(tags), synonyms, _text(tags["def"][0]) if tags["def"] else "")
        genera = [words for words in _unconditional(tags["intersection_of"]) if len(words) == 1]
        for parent, *_ in (*_unconditional(tags["is_a"]), *genera):
            links.append((term_id, main_id.get(parent, parent)))
        for relation, parent, *_ in (words for words in _unconditional(tags["relationship"]) if len(words) > 1):
            names = [relation, _name(stanzas["Typedef"][relation])] if relation in stanzas["Typedef"] else [relation]
            relationships.append(Relationship(term_id, main_id.get(parent, parent), list(filter(None, names))))
    other_links, notes = chosen_links(source, relationships, inputs.relations)
    alternative_ids = {key: term_id for key, term_id in main_id.items() if key != term_id and term_id not in obsolete}
    raw = RawHierarchy(links + other_links, terms, notes, alternative_ids=alternative_ids)
    return raw.without_obsolete(obsolete, source)


def _read_stanzas(source: Source) -> dict[str, dict[str, _Tags]]:
    """The tags of each [Term] and each [Typedef], by its id. Stanzas with the same id are merged."""
    stanzas: list[tuple[str, int, _Tags]] = [("the header", 1, defaultdict(list))]
    for number, line in _logical_lines(read_text(source)):
        if match := _STANZA.match(line):
            stanzas.append((match[1], number, defaultdict(list)))
        else:
            tag, _, value = line.partition(":")
            stanzas[-1][2][tag.strip()].append(value.strip())

    by_kind: dict[str, dict[str, _Tags]] = {"Term": {}, "Typedef": {}}
    for kind, number, tags in stanzas:
        if kind == "Term" and not tags["id"]:
            raise InputError(f"{source}, line {number}: this [Term] has no id.")
        if kind in by_kind and tags["id"]:
            merged = by_kind[kind].setdefault(_text(tags["id"][0]), defaultdict(list))
            for tag, values in tags.items():
                merged[tag] += values
    return by_kind


def _logical_lines(text: str) -> Iterator[tuple[int, str]]:
    """Each line with its number. One that ends in an unescaped backslash goes on in the next."""
    start = ""
    for number, line in enumerate(text.split("\n"), 1):
        if (len(line) - len(line.rstrip("\\"))) % 2:
            start += line[:-1]
        else:
            yield number, (start + line).strip()
            start = ""


def _name(tags: _Tags) -> str:
    """A stanza's name, which unlike a definition may begin with a quotation mark of its own."""
    return _unescaped(_UNQUOTED.findall(tags["name"][0])[0]) if tags["name"] else ""


def _text(value: str) -> str:
    """The text of a value, without its quotation marks, qualifiers, comment and escapes."""
    quoted = _QUOTED.match(value)
    return _unescaped(quoted[1] if quoted else _UNQUOTED.findall(value)[0])


def _unescaped(text: str) -> str:
    return re.sub(r"\\(.)", lambda escape: _ESCAPES.get(escape[1], escape[1]), text).strip()


def _unconditional(values: list[str]) -> list[list[str]]:
    """The words of each value that has any, and that holds without a condition."""
    return [words for value in values if not _CONDITION.search(value) and (words := _text(value).split())]
