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

if __name__ == "__main__":
    for request in sys.argv[1:] or NODE_SETS + FORM_SETS:
        name, _, options = request.partition(":")
        start, run = time.perf_counter(), hyperform.fit(name, **tomllib.loads(options.replace(",", "\n")))
        size, seconds = run.metrics["parameters"], time.perf_counter() - start
        print(f"{request}: {run} ({size:,} parameters, {seconds:.0f} s)", flush=True)
