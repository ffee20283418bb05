"""Batches of sequences, sized by their number of tokens."""

from collections.abc import Sequence

import numpy as np
import torch
from torch import Tensor

from hyperform.models.transformer import PAD


def token_batches(lengths: np.ndarray, most_tokens: int, shuffle: bool = False) -> list[np.ndarray]:
    """Group rows of similar length into batches, and return each batch's row numbers.

    Args:
        lengths: `[rows]`; or `[rows, sides]`, as for a source and its translation.
        most_tokens: What each side of a batch may have, with its padding. A longer row has a batch to itself.
        shuffle: Shuffle the batches, and the rows of equal length. That changes neither their number nor their sizes.
    """
    lengths = lengths[:, None] if lengths.ndim == 1 else lengths
    longest_side = lengths.max(1, initial=0)
    order = torch.randperm(len(lengths)).numpy() if shuffle else np.arange(len(lengths))
    order = order[np.lexsort([*lengths[order].T, longest_side[order]])]
    batches, start = [], 0
    for end, length in enumerate(longest_side[order].tolist()):
        if end > start and (end - start + 1) * length > most_tokens:
            batches.append(order[start:end])
            start = end
    if len(order):
        batches.append(order[start:])
    return [batches[number] for number in torch.randperm(len(batches))] if shuffle else batches


def padded(sequences: Sequence[Sequence[int]], device: torch.device) -> Tensor:
    """`[sequences, longest]`: the tokens, with `PAD` after those of the shorter sequences."""
    longest = max(map(len, sequences))
    return torch.tensor([[*tokens, *[PAD] * (longest - len(tokens))] for tokens in sequences], device=device)
