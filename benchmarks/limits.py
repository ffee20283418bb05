"""How soon the command line refuses an input just past each limit, under a cap on memory. Needs Linux.

Words as arguments choose the cases whose names hold one. The status is 1 if a case is not refused clearly and soon.
"""

import gzip
import os
import resource
import subprocess
import sys
import tempfile
import threading
import zipfile
from collections.abc import Callable, Iterable
from contextlib import chdir
from functools import partial
from itertools import chain, combinations, count
from math import comb
from pathlib import Path

import duckdb

from hyperform import limits

CAP, SOON, GIVEN_UP = 4e9, 15, 60  # bytes, and seconds
NODES = "--nodes nodes.csv --edges edges.csv --target y"


def write(name: str, *parts: Iterable[str]) -> None:
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    with Path(name).open("w", encoding="utf-8") as file:
        file.writelines(f"{line}\n" for line in chain(*parts))


def table(name: str, rows: int, columns: str) -> None:
    """A CSV or Parquet file of SQL expressions in the row's number, i."""
    duckdb.sql(f"COPY (SELECT {columns} FROM range({rows}) AS numbers(i)) TO '{name}'")


def ring(nodes: int = 60, columns: str = "i % 7 AS x, i % 2 AS y") -> str:
    table("nodes.csv", nodes, f"i AS id, {columns}")
    table("edges.csv", nodes, f"i AS source, (i + 1) % {nodes} AS target")
    return f"train {NODES}"


def small_graphs(first: int = 3, edges: Iterable[tuple[int, int]] = ((0, 1),)) -> str:
    """A graph of so many nodes with these edges, and thirty of two nodes."""
    graph = f"CASE WHEN i < {first} THEN 0 ELSE (i - {first}) // 2 + 1 END"
    table("nodes.csv", first + 60, f"i AS id, {graph} AS graph, i % 7 AS x, i % 5 AS z, ({graph}) % 2 AS y")
    write("edges.csv", ["source,target"], (f"{source},{target}" for source, target in edges))
    return f"train {NODES} --graph-column graph"


def sentences() -> str:
    write("text.txt", (f"the number {number} is here" for number in range(100)))
    return "train --source text.txt --translation text.txt"


def trained(command: str) -> None:
    subprocess.run(hyperform(f"{command} --epochs 1 --out run"), check=True, capture_output=True)


def large_file(name: str, command: str) -> str:
    ring()
    write(name)
    os.truncate(name, limits.BYTES + 1)
    return command


def gzipped() -> str:
    ring()
    Path("nodes.csv.gz").write_bytes(gzip.compress(b"1,2\n" * 2**22) * (limits.BYTES // 2**24 + 1))
    return f"train {NODES}".replace("nodes.csv", "nodes.csv.gz")


def workbook() -> str:
    ring()
    packed = zipfile.ZipFile("nodes.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1)
    with packed, packed.open("xl/worksheets/sheet1.xml", "w", force_zip64=True) as sheet:
        for _ in range(limits.BYTES // 2**24 + 1):
            sheet.write(b" " * 2**24)
    return f"train {NODES}".replace("nodes.csv", "nodes.xlsx")


def nodes_in(name: str, rows: int, columns: str) -> str:
    ring()
    table(name, rows, columns)
    return f"train {NODES}".replace("nodes.csv", name)


def flags(columns: int) -> str:
    return ", ".join(["true AS y", *(f"true AS x{column}" for column in range(columns - 1))])


def long_path() -> str:
    path = f"greatest(0, (i - {limits.OBJECT_NODES - 1}) // 2)"
    table("paths.csv", limits.OBJECT_NODES + 61, f"{path} AS id, i % 7 AS x, i % 5 AS z, {path} % 2 AS y")
    return "train --paths paths.csv --target y"


def large_mesh() -> str:
    vertices = limits.OBJECT_NODES + 1
    points = (f"v {place // 2} {place % 2} 0" for place in range(vertices))
    write("meshes/a/strip.obj", points, (f"f {place} {place + 1} {place + 2}" for place in range(1, vertices - 1)))
    for number in range(30):
        write(f"meshes/{'ab'[number % 2]}/{number}.obj", ["v 0 0 0", "v 1 0 0", f"v 0 {number + 1} 0", "f 1 2 3"])
    return "train --meshes meshes"


def molecule(smiles: str) -> str:
    rings = (f"C1{'C' * size}1{tail},{len(tail) % 2}" for size in range(2, 14) for tail in ("N", "CO", "CCN", "CCCO"))
    write("molecules.csv", ["smiles,y", f"{smiles},0"], rings)
    return "train --molecules molecules.csv --target y --model forest --trees 2"


def clique() -> str:
    nodes = next(nodes for nodes in count() if comb(nodes, 3) > limits.TRIANGLES)
    return small_graphs(nodes, combinations(range(nodes), 2)) + " --k 2"


def long_sentence() -> str:
    trained(sentences())
    write("trees.conllu", (f"{word + 1}\tthe\t_\tX\t_\t_\t{word}\t_\t_\t_" for word in range(limits.WORDS + 1)), [""])
    return "probe run --treebank trees.conllu"


def new_links() -> str:
    ring(nodes := 10_000)
    trained("train --edges edges.csv --task link")
    return f"predict run --edges edges.csv --top {limits.PAIRS // nodes + 1} --out links.csv"


def deep_paths(count: int, levels: int) -> str:
    write("paths.txt", (" > ".join(f"{path}n{level}" for level in range(levels + 1)) for path in range(count)))
    return "train --hierarchy paths.txt"


def nested_entities() -> str:
    entities = (f'<!ENTITY e{level + 1} "{f"&e{level};" * 10}">' for level in range(9))
    root = '<r:RDF xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#">'
    body = "<r:Description><r:value>&e9;</r:value></r:Description></r:RDF>"
    write("terms.rdf", ['<!DOCTYPE r:RDF [<!ENTITY e0 "ha">'], entities, ["]>", root, body])
    return "train --hierarchy terms.rdf"


def option(make: Callable[[], str], more: str) -> Callable[[], str]:
    return lambda: f"{make()} {more}"


def past(limit: int) -> str:
    return f"most is {limit:,}"


# What writes the input and gives the command, and the words that the command must print. None stands for an input
# within the limits, which must be trained on as soon.
CASES: dict[str, tuple[Callable[[], str], str | None]] = {
    "bytes of a table": (partial(large_file, "nodes.csv", f"train {NODES}"), past(limits.BYTES)),
    "bytes of a mesh": (partial(large_file, "meshes/a/large.obj", "train --meshes meshes"), past(limits.BYTES)),
    "bytes of gzip": (gzipped, past(limits.BYTES)),
    "bytes of xlsx": (workbook, past(limits.BYTES)),
    "cells": (partial(nodes_in, "nodes.parquet", limits.CELLS // 100 + 1, flags(100)), past(limits.CELLS)),
    "columns of CSV": (partial(nodes_in, "nodes.csv", 60, flags(limits.COLUMNS + 1)), past(limits.COLUMNS)),
    "columns of Parquet": (partial(nodes_in, "nodes.parquet", 60, flags(limits.COLUMNS + 1)), past(limits.COLUMNS)),
    "categories": (partial(ring, 2 * limits.CATEGORIES + 2, "'c' || i // 2 AS x, i % 2 AS y"), past(limits.CATEGORIES)),
    "classes": (partial(ring, 10 * limits.CLASSES + 10, "i % 7 AS x, 'c' || i // 10 AS y"), past(limits.CLASSES)),
    "nodes of CSV": (partial(nodes_in, "nodes.csv", limits.NODES + 1, "i AS id, i % 2 AS y"), past(limits.NODES)),
    "nodes of Parquet": (partial(nodes_in, "nodes.parquet", limits.NODES + 1, "i AS id, 1 AS y"), past(limits.NODES)),
    "nodes of one graph": (partial(small_graphs, limits.OBJECT_NODES + 1), past(limits.OBJECT_NODES)),
    "points of a path": (long_path, past(limits.OBJECT_NODES)),
    "vertices of a mesh": (large_mesh, past(limits.OBJECT_NODES)),
    "nodes without edges": (lambda: ring(limits.SEARCHED + 1).replace("--edges edges.csv", ""), past(limits.SEARCHED)),
    "atoms": (partial(molecule, "C" * (limits.ATOMS + 1)), past(limits.ATOMS)),
    "scaffold of a chain": (partial(molecule, "C1CC1" + "C" * (limits.ATOMS - 13)), None),
    "triangles": (clique, past(limits.TRIANGLES)),
    "words": (long_sentence, past(limits.WORDS)),
    "levels of a path": (partial(deep_paths, 1, 20_000), past(limits.DEPTH)),
    "ancestors in paths": (partial(deep_paths, 1_000, limits.DEPTH), past(limits.CLOSURE)),
    "XML entities": (nested_entities, "entities expand"),
    "new links": (new_links, past(limits.PAIRS)),
    "--hidden": (option(ring, "--hidden 100000"), "--hidden 100000"),
    "--layers": (option(ring, "--layers 1001"), "at most 1000"),
    "--kernel-size": (option(ring, "--kernel-size 257"), "at most 256"),
    "--splits": (option(ring, "--splits 10001"), "at most 10000"),
    "--forms": (option(small_graphs, "--forms 1000000000"), "--forms 1000000000"),
    "--rank": (option(small_graphs, "--rank 1000000000"), "--rank 1000000000"),
    "--feed-forward": (option(sentences, "--feed-forward 1000000000"), "--feed-forward 1000000000"),
}


def hyperform(command: str) -> list[str]:
    return [sys.executable, "-m", "hyperform", *command.split()]


def capped(command: str) -> tuple[int, str, float, float]:
    """A command's status, output, seconds, and seconds of the processor. The cap is on the memory that it allocates."""
    before = os.times()
    with subprocess.Popen(hyperform(command), stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as child:
        resource.prlimit(child.pid, resource.RLIMIT_DATA, (int(CAP), int(CAP)))
        (timer := threading.Timer(GIVEN_UP, child.kill)).start()
        output = child.communicate()[0]
        timer.cancel()
    after = os.times()
    worked = after.children_user + after.children_system - before.children_user - before.children_system
    return child.returncode, output, after.elapsed - before.elapsed, worked


def passes(name: str) -> bool:
    make, words = CASES[name]
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        status, output, seconds, worked = capped(make())
    # A molecule or a mesh past a limit may keep its row, while the others are trained on.
    said = [line for line in output.splitlines() if words and words in line]
    clear = "Traceback" not in output and (status in (0, 2) and bool(said) if words else status == 0)
    # Other load lengthens the first time, and several threads the second.
    late = min(seconds, worked) > SOON
    verdict = "FAILED" if not clear else "LATE" if late else "refused" if words else "taken"
    message = "stopped" if seconds >= GIVEN_UP else (said or output.splitlines() or [f"status {status}"])[-1]
    print(f"{name:20} {seconds:5.1f} s ({worked:4.1f} s of work)  {verdict:8} {message[:200]}", flush=True)
    return clear and not late


if __name__ == "__main__":
    chosen = [name for name in CASES if any(word in name for word in sys.argv[1:] or [""])]
    sys.exit(not all(list(map(passes, chosen))))
