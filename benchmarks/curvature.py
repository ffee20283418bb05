"""What the relative convolution and the curvature add to hkn, by width: python benchmarks/curvature.py [SET ...]"""

import sys

import numpy as np

import hyperform

FLAT = {"curvature": 1e-4}
KINDS = {"relative": {}, "direct": {"direct": True}, "relative, flat": FLAT, "direct, flat": FLAT | {"direct": True}}
FIXED = {"share": 0.5, "bins": 0, "layers": 2, "splits": 3}

if __name__ == "__main__":
    for name in sys.argv[1:] or ("disease-tree", "airport"):
        for hidden in (2, 4, 16):
            tests = {
                kind: hyperform.fit(name, hidden=hidden, **FIXED, **own).metrics["test"] for kind, own in KINDS.items()
            }
            cells = (
                f"{kind} {100 * np.mean(own):.1f} +- {100 * np.std(own, ddof=1):.1f}" for kind, own in tests.items()
            )
            print(f"{name}, width {hidden}: {'; '.join(cells)}", flush=True)
