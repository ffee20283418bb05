"""The settings by which features are encoded. This module imports nothing heavy."""

from dataclasses import dataclass

# The encoded features of a sampled graph, or of many objects, are kept in memory if they have at most this many
# values. Otherwise they are encoded again for each batch.
FEATURES_KEPT = 2**28


@dataclass(frozen=True)
class FeatureSettings:
    """Each field has the name of its option, and a default that switches its step off."""

    bins: int = 0
    degree_features: bool = False
    descriptors: bool = False
    normalise: bool = False
    total: float = 0.0
    neighbours: int = 0
    signatures: int = 0
    rotate: bool = False
    lift: tuple[str, ...] = ()
