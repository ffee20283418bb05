"""Loaders turn batches of item indices into tensors. `training.inference` passes those through a network."""

import math
from collections.abc import Sequence
from typing import Protocol

import numpy as np
import torch


class Loader(Protocol):
    """What the training loop needs of every loader."""

    def batches(self, items: np.ndarray, training: bool) -> Sequence[np.ndarray]:
        """Divide items into batches: shuffled for training, and otherwise in order."""


def shuffled_batches(items: np.ndarray, size: int) -> list[np.ndarray]:
    """Shuffled batches of nearly equal size, at most `size`. A small last batch would disturb batch normalisation."""
    return np.array_split(items[torch.randperm(len(items)).numpy()], math.ceil(len(items) / size))
