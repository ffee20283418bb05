"""The kinds of input. To add one, subclass `base.InputKind`, declare its options in `Inputs`, and list it here."""

from hyperform.data.kinds.base import InputKind
from hyperform.data.kinds.graphs import GraphInput, NodeInput
from hyperform.data.kinds.hierarchies.reader import HierarchyInput
from hyperform.data.kinds.meshes import MeshInput
from hyperform.data.kinds.molecules import MoleculeInput
from hyperform.data.kinds.paths.reader import PathInput, StepInput
from hyperform.data.kinds.sentences import SentenceInput

_ALL = (
    NodeInput(),
    GraphInput(),
    MoleculeInput(),
    PathInput(),
    StepInput(),
    MeshInput(),
    HierarchyInput(),
    SentenceInput(),
)
KINDS: dict[str, InputKind] = {kind.name: kind for kind in _ALL}


def find_kind(name: str) -> InputKind:
    """The kind of input that a `Layout.kind` names."""
    return KINDS[name]
