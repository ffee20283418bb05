"""Batches of sequences, by their number of tokens."""

from collections.abc import Iterable, Sequence

import numpy as np
import torch
from torch import Tensor

from hyperform.models.transformer import PAD


def by_tokens(lengths: np.ndarray, most: int, shuffle: bool = False) -> list[np.ndarray]:
    """Batch rows of similar `[N, sides]` lengths: one row, or at most `most` tokens a side with the padding.

    Shuffling changes neither the number of batches nor their sizes.
    """
    order = torch.randperm(len(lengths)).numpy() if shuffle else np.arange(len(lengths))
    longer = lengths.max(1, initial=0)
    order = order[np.lexsort([*lengths[order].T, longer[order]])]
    batches, start = [], 0
    for place, length in enumerate(longer[order].tolist()):
        if place > start and (place - start + 1) * length > most:
            batches.append(order[start:place])
            start = place
    batches += [order[start:]] if len(order) else []
    return [batches[number] for number in torch.randperm(len(batches))] if shuffle else batches


def padded(rows: Iterable[Sequence[int]], device: torch.device) -> Tensor:
    rows = list(rows)
    width = max(map(len, rows))
    return torch.tensor([[*row, *[PAD] * (width - len(row))] for row in rows], device=device)
