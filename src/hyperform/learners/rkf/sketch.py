"""Short vectors whose distances are those of the random forms of paths or meshes, and the novelty that they give."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
import torch

from hyperform.data.dataset import Objects
from hyperform.data.preprocessing.preparation import Preparation
from hyperform.learners import ridge
from hyperform.learners.rkf import model
from hyperform.learners.rkf.bank import Bank
from hyperform.learners.rkf.batches import ComplexBatches
from hyperform.learners.rkf.complexes import Complexes
from hyperform.learners.rkf.kernel import LANES, READOUTS
from hyperform.options import JsonObject

# Distances under this are those between two copies of an item. A usual distance is about 1.
_SAME_ITEM = 1e-3


@dataclass(frozen=True)
class FormSketch:
    """A count sketch of standardised form features: each coordinate sums some of them, with random signs.

    Unlike principal components, it keeps the directions in which training does not vary, where a novel item differs.
    Paths are taken as they are, since without labels nothing says what weight their other views deserve.

    Attributes:
        mean: `[features]`, which is subtracted from the features.
        factors: `[features]`, which standardise them and give them their signs.
        width: The number of coordinates.
    """

    preparation: Preparation
    bank: Bank
    mean: np.ndarray
    factors: np.ndarray
    width: int

    @classmethod
    def fit(cls, data: Objects, items: np.ndarray, preparation: Preparation, forms: int, width: int, seed: int) -> Self:
        """Draw the forms, and standardise their features on a sample of these items. No label is read."""
        random = np.random.default_rng([seed, 1])
        examples = model.sample_of(ComplexBatches(data, preparation).load, items, random)
        bank = Bank.draw(examples, forms, random)
        features = bank(examples, torch.get_num_threads())
        mean = features.mean(0)
        factors = ridge.damped_factors(ridge.deviations(features - mean)) / len(mean) ** 0.5
        if not examples.are_paths:
            # Over a closed surface the signed integrals are mostly quadrature error, which would hide the distances.
            factors.reshape(-1, READOUTS, LANES)[:, 1] = 0
        signs = random.choice([-1, 1], len(mean)).astype(np.float32)
        return cls(preparation, bank, mean, factors * signs, min(width, len(mean)))

    def __call__(self, data: Objects, items: np.ndarray) -> np.ndarray:
        """Return the `[items, width]` sketches of some objects."""
        firsts = np.arange(self.width) * len(self.mean) // self.width

        def sketch(objects: Complexes, threads: int) -> np.ndarray:
            return np.add.reduceat((self.bank(objects, threads) - self.mean) * self.factors, firsts, 1)

        return ComplexBatches(data, self.preparation).map(sketch, items, self.width)

    def to_json(self) -> JsonObject:
        return {"preparation": self.preparation.to_json(), "width": self.width}

    def to_arrays(self) -> dict[str, np.ndarray]:
        return self.bank.to_arrays() | {"mean": self.mean, "factors": self.factors}

    @classmethod
    def from_stored(cls, config: JsonObject, arrays: Mapping[str, np.ndarray]) -> Self:
        bank = Bank.from_arrays(arrays)
        mean, factors = (arrays[name].reshape(bank.feature_count) for name in ("mean", "factors"))
        return cls(Preparation.from_json(config["preparation"]), bank, mean, factors, config["width"])


def novelty(new: np.ndarray, known: np.ndarray, skips_copy: bool = False) -> np.ndarray:
    """For each new sketch, the share of the `known` ones that are closer to the other known ones than it is.

    It is uniform between 0 and 1 for items that are like the known ones, and near 1 for others. With `skips_copy`, an
    item that is itself among the known ones is measured against the rest. Otherwise its novelty is 0.
    """
    if len(known) < 2 or not len(new):
        return np.full(len(new), np.nan)
    nearest, second = _two_least_distances(new, known)
    distances = np.where(nearest < _SAME_ITEM, second, nearest) if skips_copy else nearest
    _, usual = _two_least_distances(known, known)
    # The margin keeps rounding from deciding between equal distances.
    return np.asarray(np.sort(usual).searchsorted(distances - _SAME_ITEM / 100)) / len(known)


def _two_least_distances(new: np.ndarray, known: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the distance from each new vector to the nearest known one, and to the second nearest."""
    chunks, others = torch.from_numpy(new).double().split(1024), torch.from_numpy(known).double()
    least = torch.cat([torch.cdist(chunk, others).topk(2, largest=False).values for chunk in chunks]).numpy()
    return least[:, 0], least[:, 1]
