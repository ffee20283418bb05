"""A hierarchy that every install has, the modules and functions of NetworkX: python examples/library.py [FOLDER]

Each term gets a point in five dimensions, and the run learns from names and docstrings where a function belongs.
"""

import inspect
import sys
from pathlib import Path

import networkx
import pandas as pd

import hyperform
from hyperform import report


def terms() -> pd.DataFrame:
    """A row for each function and for each module above it, with its parent and the start of its docstring."""
    functions = inspect.getmembers(networkx, inspect.isfunction)
    members = {f"{function.__module__}.{name}()": function for name, function in functions if not name.startswith("_")}
    for term in list(members):
        while term := term.rpartition(".")[0]:
            members[term] = sys.modules[term]
    rows = []
    for term, member in members.items():
        parent, _, name = term.rpartition(".")
        first_paragraph = (inspect.getdoc(member) or "").partition("\n\n")[0]
        rows.append((term, parent, name.replace("_", " ").removesuffix("()"), " ".join(first_paragraph.split())))
    return pd.DataFrame(rows, columns=["child", "parent", "name", "definition"])


def main(out: Path) -> float:
    """Return the distortion: the mean relative error of the points' distances against those in the hierarchy."""
    out.mkdir(parents=True, exist_ok=True)
    terms().to_csv(out / "networkx.csv", index=False)
    hierarchy = {"hierarchy": out / "networkx.csv", "hidden": 5}
    run = hyperform.fit(**hierarchy, out=out / "library", resume=True, verbose=True)
    print(f"{run}\n")
    new = pd.DataFrame({"id": ["cheapest route"], "definition": ["Find the shortest weighted path between two nodes."]})
    print(f"Where a new function belongs:\n{run.place(new, top=3).to_string(index=False)}")
    report.plot_embedding(run).savefig(out / "library.png")
    print(f"\nOpen {run.explore()} in a browser, and drag.")
    return run.metrics["scores"]["distortion"]["test"][0]


if __name__ == "__main__":
    main(Path(*sys.argv[1:]))
