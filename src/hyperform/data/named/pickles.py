"""Loading the pickles that two publishers serve. A pickle can run code, so no downloaded file is unpickled elsewhere.

A Planetoid file is unpickled only if its checksum is known. HGCN's Airport graph goes through a restricted unpickler.
"""

import hashlib
import io
import pickle
import warnings
from pathlib import Path
from typing import Any

from hyperform.errors import InputError

_PLANETOID_SHA256 = {
    "ind.citeseer.allx": "2ac30345d95c9ec933a817ee0bdd6a5f077f8c184a20e696910192d534414668",
    "ind.citeseer.ally": "f704b2d986dde6c2669934de1f3ae5696a6cf9455c0f6b2646a2d135ea0a1c95",
    "ind.citeseer.graph": "d79a4ef9d3e7169aee8946145f6b7306e35bc79bffad26346cfb94e10e9912a7",
    "ind.citeseer.tx": "539a8906a2da97628d212f2fdd668c109a8b3f0d36574b59e5d3fd5b5303da21",
    "ind.citeseer.ty": "55e5bd1ba1e733a04598753ad1a8d57957f4b8f89e74519f41f4f4938767e4ce",
    "ind.cora.allx": "9419ba2f26f5c35243db64aba110e0f35a04851609e0dc5433450676ca6b8543",
    "ind.cora.ally": "2b998f5cc7fedc86e7f97ca2498f47a1ffc1462c29e2d578b23bf3f62b6e7d71",
    "ind.cora.graph": "58f13302f39dde8852dad6fe6d15b89b077b6d7f837626bce671ef80344b383d",
    "ind.cora.tx": "b9afbaa4a400df991f6f02ef677e1e44da55ffc04801fd02f9e673987829226a",
    "ind.cora.ty": "41f5ac76596a1699cc33f53084a2419e92961c42bb75f36fc38e616d348532ad",
    "ind.pubmed.allx": "508e538e2abdccdd54c4d3e9f49d638b4af7107d85845f66ddea5a5152658b7e",
    "ind.pubmed.ally": "0c37bbe3b5014ec365e9d393cf4791925e5ed94fb194305d74f064a8d7b50f0e",
    "ind.pubmed.graph": "5b89f0036ca22909471f1e6558eb42fa06e0c730a577bde5b058b40638f81dc9",
    "ind.pubmed.tx": "4eb5f5d0f30f26497eb0ac6ac9719d09c67e284f1ed0385c93f3ef27a671da3d",
    "ind.pubmed.ty": "ee2e0d4819d9fbcc403689c3bf2e49face401b605932f093bc58ab6461130fdd",
}

# The globals that a pickle needs to rebuild NumPy's arrays and scalars.
_NUMPY_GLOBALS = {
    ("numpy", "ndarray"),
    ("numpy", "dtype"),
    ("numpy.core.multiarray", "_reconstruct"),
    ("numpy.core.multiarray", "scalar"),
}


def load_known(path: Path) -> Any:
    """Unpickle a Planetoid file, which holds a matrix or a dictionary, if it is byte for byte the published one."""
    content = path.read_bytes()
    if hashlib.sha256(content).hexdigest() != _PLANETOID_SHA256[path.name]:
        raise InputError(f"{path} is not the published file (its SHA-256 differs), so it is not unpickled.")
    with warnings.catch_warnings(action="ignore"):  # The files name modules of NumPy and SciPy that have moved.
        return pickle.loads(content, encoding="latin1")


class _Inert:
    """Replaces a class of NetworkX during unpickling. It receives the attributes, and has no behaviour."""


class _GraphUnpickler(pickle.Unpickler):
    """An unpickler that builds only NumPy arrays and inert objects, and refuses every other global."""

    def find_class(self, module: str, name: str) -> object:
        # A graph of NetworkX 2.2, which HGCN used, also holds the class of its dictionaries.
        if module.startswith("networkx.") or (module in ("builtins", "__builtin__") and name == "dict"):
            return _Inert
        if (module, name) == ("_codecs", "encode"):  # how Python 3 writes bytes in protocol 2
            return lambda text, _: text.encode("latin1")
        if (module.replace("._core", ".core"), name) in _NUMPY_GLOBALS:
            return super().find_class(module, name)
        raise ValueError(f"the pickle asks for {module}.{name}, which is no part of a graph")


def load_graph(path: Path) -> tuple[dict, dict]:
    """Return the attributes and the neighbours of each node of a pickled NetworkX graph, without running its code."""
    try:
        with warnings.catch_warnings(action="ignore"):
            graph = _GraphUnpickler(io.BytesIO(path.read_bytes()), encoding="latin1").load()
        state = vars(graph)
        # NetworkX 1 has these attributes without the underscore.
        return state.get("_node") or state["node"], state.get("_adj") or state["adj"]
    except (pickle.UnpicklingError, EOFError, KeyError, TypeError) as error:
        raise ValueError(f"{path.name} is not a pickled graph ({error})") from error
