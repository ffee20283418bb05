"""The nodes' own features as vectors, whose similarities are features of the ranker."""

import numpy as np
import torch
from scipy import sparse
from torch import Tensor
from torch.nn import functional

from hyperform.data.dataset import Graph
from hyperform.data.features import Encoding

_DIMENSIONS, _SMOOTHING_ROUNDS = 256, 2
_NUMBERS_PER_CHUNK = 2**22


def content_vectors(graph: Graph) -> Tensor | None:
    """The nodes' features under TF-IDF weights, reduced by an SVD if they are many. None if the nodes have none."""
    if not graph.layout.nodes:
        return None
    from sklearn.utils.extmath import randomized_svd

    encoded = Encoding.fit(graph.nodes, np.arange(len(graph.nodes)))(graph.nodes)
    if encoded.is_sparse:
        x = sparse.csr_array((encoded.values().numpy(), encoded.indices().numpy()), encoded.shape)
    else:
        x = encoded.numpy()
    inverse_frequency = 1 + np.log(x.shape[0] / np.maximum(1, (x != 0).sum(0)))
    x = x @ sparse.diags_array(inverse_frequency, dtype=np.float32)
    if x.shape[1] > _DIMENSIONS:
        x = sparse.diags_array(np.maximum((x * x).sum(1), 1e-12) ** -0.5) @ x
        directions = randomized_svd(x, min(_DIMENSIONS, x.shape[0]), n_iter=2, transpose=False, random_state=0)[2]
        x = x @ directions.T
    # A column of zeros keeps the vectors from being empty where no feature varies.
    return functional.pad(torch.from_numpy(x.toarray() if sparse.issparse(x) else x).float(), (0, 1))


def smoothed(content: Tensor, adjacency: sparse.csr_array) -> list[Tensor]:
    """Unit vectors of the content as it is, and after each round of averaging over neighbours, as a GCN does."""
    scale = sparse.diags_array((np.diff(adjacency.indptr).astype(np.float32) + 1) ** -0.5)
    averaging = scale @ (adjacency + sparse.eye_array(len(content), dtype=np.float32)) @ scale
    rounds = [functional.normalize(content)]
    for _ in range(_SMOOTHING_ROUNDS):
        rounds.append(torch.from_numpy(averaging @ rounds[-1].numpy()).float())
    return [functional.normalize(vectors) for vectors in rounds]


def inner_products(vectors: Tensor, sources: np.ndarray, targets: np.ndarray) -> Tensor:
    """The inner products of the vectors of `[A]` sources with those of their `[A, K]` targets."""
    index = torch.from_numpy(targets)
    if 32 * targets.shape[1] > len(vectors):
        # One matrix product with all nodes is then quicker than gathering the targets' vectors.
        return (vectors[sources] @ vectors.T).gather(1, index)
    size = max(1, _NUMBERS_PER_CHUNK // (targets.shape[1] * vectors.size(1)))
    chunks = zip(vectors[sources].split(size), index.split(size), strict=True)
    return torch.cat([(functional.embedding(rows, vectors) * of_source[:, None]).sum(2) for of_source, rows in chunks])
