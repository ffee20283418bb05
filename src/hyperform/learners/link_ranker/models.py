"""The models of links, by name. This module imports nothing heavy, so that --help is quick."""

from hyperform.learners.heuristics.options import HeuristicOptions
from hyperform.learners.link_encoder import options as encoders
from hyperform.learners.link_ranker.options import RankerOptions
from hyperform.learners.options import Options

LINK_MODELS: dict[str, type[Options]] = {
    "ranker": RankerOptions,
    "heuristic": HeuristicOptions,
    "hkn": encoders.HKNEncoderOptions,
    **dict.fromkeys(("skn", "lkn", "bkn", "bkn-iso"), encoders.PublishedEncoderOptions),
    "mlp": encoders.MLPEncoderOptions,
    "gcn": encoders.GCNEncoderOptions,
    "gat": encoders.GATEncoderOptions,
    "sage": encoders.SAGEEncoderOptions,
    "gin": encoders.GINEncoderOptions,
    **dict.fromkeys(("hgcn", "hybonet"), encoders.HyperbolicGCNEncoderOptions),
}
