"""What each metric means, in a line."""

MEANINGS = {
    "accuracy": "The share of items whose first prediction is right. 1 is best.",
    "f1": "Macro F1: precision and recall, averaged over the classes, so that rare classes count too. 1 is best.",
    "auroc": "How often an item of a class outscores an item of another class. 1 is best, 0.5 is chance.",
    "average_precision": "The precision down the list of items ranked by probability, on average. 1 is best.",
    "rmse": "The root mean squared error, in the target's unit. Large errors count most. 0 is best.",
    "mae": "The mean absolute error, in the target's unit. 0 is best.",
    "mrr": "The mean of 1 / the rank of the right answer: 1 if it always comes first, 0.5 if always second.",
    "hits@10": "How often the right answer is among the first ten. 1 is best.",
    "recall@20": "The share of a node's held-out links that are among its first 20 suggestions. 1 is best.",
    "ndcg@20": "Like recall@20, but a link counts for more the nearer it is to the top. 1 is best.",
    "distortion": "The mean relative error of the distance between two points, against their true distance. 0 is best.",
    "neighbours": "The share of a point's ten nearest neighbours that are truly among its ten nearest. 1 is best.",
    "bleu": "The overlap of word sequences with the reference translation, from 0 to 100.",
}
