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
    **dict.fromkeys(("mlp", "gat"), Entry(f"{__name__}.baselines:TextbookRecipe")),
    **dict.fromkeys(("sage", "gin"), Entry(f"{__name__}.baselines:EuclideanRecipe")),
    "gcn": Entry(
        f"{__name__}.baselines:TextbookRecipe",
        textbook=Option(bool, "No residuals, as gcn, gat and mlp were published. Default: by the labels."),
    ),
    "appnp": Entry(f"{__name__}.baselines:APPNPRecipe"),
    "hgcn": Entry(f"{__name__}.baselines:HyperbolicRecipe"),
    "hybonet": Entry(f"{__name__}.baselines:HyperbolicRecipe", f"{__name__}.translators:HyboNetTranslator"),
    "forest": Entry(
        f"{__name__}.forest:ForestRecipe",
        trees=Option(int, "The number of trees, or for boost the most rounds.", least=1, most=10_000),
        leaf_size=Option(int, "The fewest training items in a leaf.", least=1),
    ),
    "boost": Entry(f"{__name__}.boost:BoostRecipe"),
    "tanimoto": Entry(f"{__name__}.tanimoto:TanimotoRecipe"),
    "auto": Entry(
        f"{__name__}.auto:AutoRecipe",
        minutes=Option(float, "The time to spend on each split. Default: 5.", above=0),
        coverage=Option(
            float, "The share of new items that the sets or intervals are to cover. Default: 0.9.", above=0, below=1
        ),
    ),
    "heuristic": Entry(f"{__name__}.heuristic:HeuristicRecipe"),
    "hyperbolic": Entry(f"{__name__}.points:HyperbolicPoints"),
    "euclidean": Entry(f"{__name__}.points:EuclideanPoints"),
    "transformer": Entry(f"{__name__}.translators:EuclideanTranslator"),
}
