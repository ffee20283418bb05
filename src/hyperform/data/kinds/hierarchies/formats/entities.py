"""A limit on the expansion of XML entities. OWL files use entities for their namespaces, so they cannot be banned."""

import io
from xml import sax
from xml.sax.xmlreader import AttributesImpl

from hyperform.errors import InputError

# The size of a document counts each character once, and each parser event as this many characters. Every event takes
# at least one character of the file, so a document without entities cannot reach the limit.
_EVENT_SIZE = 20
_MAX_GROWTH = 25
_ALWAYS_ALLOWED = 100_000


class _SizeLimit(sax.ContentHandler):
    """Stops the parser once the expanded document is larger than `limit`."""

    def __init__(self, limit: int, source: object) -> None:
        super().__init__()
        self.remaining = limit
        self.source = source

    def _count(self, characters: int) -> None:
        self.remaining -= _EVENT_SIZE + characters
        if self.remaining < 0:
            raise InputError(
                f"{self.source}: its XML entities expand to many times the size of the file. "
                "Save it without entities, or as Turtle."
            )

    def startElement(self, name: str, attrs: AttributesImpl) -> None:
        self._count(len(name) + sum(len(key) + len(value) for key, value in attrs.items()))

    def characters(self, content: str) -> None:
        self._count(len(content))

    def processingInstruction(self, target: str, data: str) -> None:
        self._count(len(target) + len(data))


def check_expansion(text: str, source: object) -> None:
    """Refuse XML whose entities or default attributes make it far larger than its text.

    Expat's own limit bounds the time of this check, but lets through more than rdflib can read in minutes.
    """
    if "<!DOCTYPE" in text:
        sax.parse(io.StringIO(text), _SizeLimit(_MAX_GROWTH * len(text) + _ALWAYS_ALLOWED, source))
