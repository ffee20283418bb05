"""Test scores of the defaults on named sets: python benchmarks/scores.py [NAME[:OPTION=VALUE,...] ...]"""

import sys
import time
import tomllib

import hyperform

NODE_SETS = ["texas", "wisconsin", "cornell", "actor", "airport:splits=3", "disease-tree:splits=3"]
for model in ("hkn", "gcn", "appnp"):
    NODE_SETS += [f'{name}:splits=5,model="{model}"' for name in ("cora", "citeseer", "pubmed")]
GRAPH_SETS = [f'{name}:split="kfold"' for name in ("proteins", "imdb-binary", "enzymes")]
SAMPLED_SETS = ["pubmed:splits=3,propagate=0,direct=false", "pubmed:splits=3,fanout=10", "actor:fanout=10"]

if __name__ == "__main__":
    for request in sys.argv[1:] or NODE_SETS + GRAPH_SETS + SAMPLED_SETS:
        name, _, options = request.partition(":")
        start, run = time.perf_counter(), hyperform.fit(name, **tomllib.loads(options.replace(",", "\n")))
        size, seconds = run.metrics["parameters"], time.perf_counter() - start
        print(f"{request}: {run} ({size:,} parameters, {seconds:.0f} s)", flush=True)
