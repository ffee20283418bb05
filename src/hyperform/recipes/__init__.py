"""The models. To add one, subclass `base.Recipe` in a file of its own, and give it a line here."""

from hyperform.schema import Entry, Option

RECIPES = {
    "hkn": Entry(f"{__name__}.hkn:HKNRecipe", f"{__name__}.translators:HKNTranslator"),
    **dict.fromkeys(("skn", "lkn", "bkn", "bkn-iso"), Entry(f"{__name__}.published:PublishedRecipe")),
    "nkf": Entry(f"{__name__}.nkf:NKFRecipe"),
    "rkf": Entry(
        f"{__name__}.rkf:RKFRecipe",
        random_forms=Option(int, "The number of random forms, also of nkf+rkf.", least=1, most=2**16),
    ),
    "nkf+rkf": Entry(
        f"{__name__}.rkf:MixedRecipe",
        trained_share=Option(float, "The weight of nkf's predictions. Default: by validation.", least=0, most=1),
    ),
    **dict.fromkeys(("mlp", "gcn", "gat", "sage", "gin"), Entry(f"{__name__}.baselines:EuclideanRecipe")),
    "hgcn": Entry(f"{__name__}.baselines:HyperbolicRecipe"),
    "hybonet": Entry(f"{__name__}.baselines:HyperbolicRecipe", f"{__name__}.translators:HyboNetTranslator"),
    "forest": Entry(
        f"{__name__}.forest:ForestRecipe",
        trees=Option(int, "The number of trees.", least=1, most=10_000),
        leaf_size=Option(int, "The fewest training items in a leaf.", least=1),
    ),
    "heuristic": Entry(f"{__name__}.heuristic:HeuristicRecipe"),
    "hyperbolic": Entry(f"{__name__}.points:HyperbolicPoints"),
    "euclidean": Entry(f"{__name__}.points:EuclideanPoints"),
    "transformer": Entry(f"{__name__}.translators:EuclideanTranslator"),
}
