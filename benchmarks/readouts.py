"""Validation scores of each readout, over three random splits: python benchmarks/readouts.py [NAME ...]"""

import statistics
import sys

import hyperform

SETS = ["bace", "bbbp", "esol", "mutag", "ptc-mr", "bzr", "enzymes", "imdb-binary"]
READOUTS = [("hkn", "forms"), ("hkn", "chords"), ("hkn", "centroid"), ("hkn", "sum"), ("gin", "forms")]

if __name__ == "__main__":
    for name in sys.argv[1:] or SETS:
        for model, readout in READOUTS:
            scores = hyperform.fit(name, model=model, readout=readout, splits=3).metrics
            each = " ".join(f"{value:.4f}" for value in scores["val"])
            print(f"{name}, {model}, {readout}: {scores['metric']} {statistics.fmean(scores['val']):.4f} ({each})")
