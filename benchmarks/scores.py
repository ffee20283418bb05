"""Test scores of the defaults on named sets: python benchmarks/scores.py [NAME[:OPTION=VALUE,...] ...]"""

import sys
import time
import tomllib

import hyperform

NODE_SETS = ["texas", "wisconsin", "cornell", "cora:splits=5", "actor"]
# On HIV, whose molecules have more elements, a smaller network keeps to the 9,000 parameters of the published one.
FORM_SETS = [
    *("paths", "pendigits", "shrec11", 'bace:model="nkf",splits=5', 'bbbp:model="nkf",splits=5'),
    'hiv:model="nkf",splits=5,hidden=26,rank=2,epochs=60',
]
GRAPH_SETS = [f'{name}:split="kfold"' for name in ("proteins", "imdb-binary", "enzymes")]
LINK_SETS = [
    f'{name}:task="link",splits={splits},model="{model}"'
    for name, splits in (("disease", 3), ("airport", 3), ("pubmed", 1))
    for model in ("hkn", "gcn")
]
SAMPLED_SETS = ["pubmed:splits=3", "pubmed:splits=3,fanout=10", "actor:fanout=10"]

if __name__ == "__main__":
    for request in sys.argv[1:] or NODE_SETS + FORM_SETS + GRAPH_SETS + LINK_SETS + SAMPLED_SETS:
        name, _, options = request.partition(":")
        start, run = time.perf_counter(), hyperform.fit(name, **tomllib.loads(options.replace(",", "\n")))
        size, seconds = run.metrics["parameters"], time.perf_counter() - start
        print(f"{request}: {run} ({size:,} parameters, {seconds:.0f} s)", flush=True)
