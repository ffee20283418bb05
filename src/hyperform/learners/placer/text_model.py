"""A pretrained sentence-transformers model that embeds the text of terms."""

from __future__ import annotations

from collections.abc import Sequence
from functools import lru_cache
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np

from hyperform.data.kinds.hierarchies.terms import Term
from hyperform.errors import InputError, require

if TYPE_CHECKING:
    from sentence_transformers import SentenceTransformer  # type: ignore[import-not-found, unused-ignore]

# Earlier versions import the Python files of a local model folder, whatever `trust_remote_code` says.
_OLDEST_VERSION = 6
# So many stored terms are embedded again to recognise a model. Devices and float16 differ by far less than this.
_TERMS_CHECKED, _TOLERANCE = 3, 0.05


def require_library() -> ModuleType:
    """Import sentence-transformers, and refuse a version that would run a model's own code."""
    library = require("sentence_transformers", "text")
    if int(library.__version__.partition(".")[0]) < _OLDEST_VERSION:
        raise InputError(
            f"--text-model needs sentence-transformers {_OLDEST_VERSION} or later, because {library.__version__} can "
            f"run the Python code in a model's folder. Run: pip install 'sentence-transformers>={_OLDEST_VERSION}'"
        )
    return library


class TextModel:
    """A model in a folder, or on the Hugging Face Hub at a `revision`, which is by default the latest."""

    def __init__(self, name: str, revision: str | None, device: str) -> None:
        self.name, self._model = name, _load(name, revision, device)

    @property
    def revision(self) -> str | None:
        """The commit that was loaded from the Hub, if the library knows it."""
        return self._model.model_card_data.base_model_revision

    def embed(self, terms: Sequence[Term], batch_size: int = 32) -> np.ndarray:
        """`[terms, 2, width]` unit vectors of names and of whole texts.

        Padding changes the rounding, so a vector is independent of the other terms only with a `batch_size` of 1.
        """
        texts = [text for term in terms for text in (term.name, f"{term.name}: {term.definition}".strip(": "))]
        distinct, positions = np.unique(np.array(texts, object), return_inverse=True)
        vectors = self._model.encode(
            distinct.tolist(), batch_size=batch_size, normalize_embeddings=True, show_progress_bar=False
        )
        return vectors[positions].reshape(len(terms), 2, -1).astype(np.float16)

    def check_unchanged(self, terms: Sequence[Term], vectors: np.ndarray) -> None:
        """Refuse a model that does not give the `vectors` of training, such as a folder that was overwritten."""
        stored, current = vectors[:_TERMS_CHECKED].astype(np.float32), self.embed(terms[:_TERMS_CHECKED])
        if current.shape != stored.shape or np.linalg.norm(current - stored, axis=2).max() > _TOLERANCE:
            raise InputError(
                f"--text-model {self.name} is no longer the model of training. Restore that model, or train again."
            )


@lru_cache(1)
def _load(name: str, revision: str | None, device: str) -> SentenceTransformer:
    library = require_library()
    try:
        return library.SentenceTransformer(
            name, device=device, revision=revision, trust_remote_code=False, model_kwargs={"use_safetensors": True}
        )
    except (OSError, ValueError) as error:
        cause, at_revision = " ".join(str(error).split())[:300], f" at revision {revision}" if revision else ""
        raise InputError(f"--text-model {name}{at_revision} cannot be loaded: {cause}") from error
