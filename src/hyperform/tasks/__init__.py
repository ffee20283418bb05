"""The tasks. To add one, subclass `base.Task` in a folder of its own, and give it a line here."""

from hyperform.schema import Entry, Option, choice, switch

TASKS = {
    "node": Entry(f"{__name__}.supervised.task:NodeTask"),
    "link": Entry(
        f"{__name__}.links.task:LinkTask",
        decoder=choice(
            "ranker fermi-dirac margin",
            "What scores a pair: a ranker of its structure and distance (default), or the distance alone, trained by "
            "cross entropy or by a margin.",
        ),
        distance_weight=Option(
            float, "What the ranker takes off for each unit of distance. Default: by validation.", least=0
        ),
        heuristic=choice(
            "resource-allocation adamic-adar common-neighbours paths pagerank popularity degrees",
            "The rule of --model heuristic, and that other models are set beside. Default: by validation.",
        ),
        link_rate=Option(
            float, "The share of links among the pairs that probabilities are for. Default: 0.5.", above=0, below=1
        ),
        hide=Option(float, "The share of links that each step hides, and then predicts.", least=0, most=0.5),
        signatures=Option(int, "Give each node this many random features, made from its id.", least=0, most=1024),
    ),
    "graph": Entry(f"{__name__}.supervised.task:GraphTask"),
    "hierarchy": Entry(
        f"{__name__}.hierarchy.task:HierarchyTask",
        text_model=Option(
            str,
            "What reads the terms' text: tfidf (default); also a sentence-transformers model, by its name on the hub "
            "or its folder; or none, to train only the points.",
        ),
        no_distance=switch("Place new terms without the distance under an HKConv encoder, which is quicker."),
    ),
    "translation": Entry(
        f"{__name__}.translation.task:TranslationTask",
        vocabulary=Option(int, "The most subword pieces, for both languages together.", least=5, most=10**6),
        max_length=Option(int, "The most subword pieces in a sentence.", least=1, most=2048),
        heads=Option(int, "The number of attention heads.", least=1),
        feed_forward=Option(int, "The width of the feed-forward block.", least=1),
        warmup=Option(float, "The share of all steps in which the learning rate rises to --lr.", least=0, most=1),
        clip=Option(float, "Clip the gradient to this norm; 0 does not clip.", least=0),
        label_smoothing=Option(float, "The share of each word's target that is spread over all.", least=0, below=1),
        beam=Option(int, "The number of hypotheses that the beam search keeps.", least=1, most=64),
        bleu_tokenizer=choice("13a none intl zh char", "How BLEU splits text; none if it is tokenised."),
    ),
}
