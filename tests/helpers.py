"""Inputs and comparisons that several test files share."""

import networkx as nx
import numpy as np
import optuna
import pandas as pd
import torch
from hypothesis import strategies

from hyperform.geometry import Klein, Lorentz, PoincareBall, convert
from hyperform.runs.arguments import parse
from hyperform.runs.plan import make_plan, read_for

BASELINES = ("mlp", "gcn", "gat", "sage", "gin", "hgcn", "hybonet", "forest")
MODELS = [Lorentz, PoincareBall, Klein]
seeds = strategies.integers(0, 2**16)


def points(*shape, space=None, radius=1.0, dtype=torch.float64):
    """Points in random directions, up to `radius` from the origin."""
    space = space or Lorentz()
    direction = torch.nn.functional.normalize(torch.randn(*shape, dtype=torch.float64), dim=-1)
    flat = Lorentz(space.c.item())
    return convert(flat.expmap0(direction * radius * torch.rand(*shape[:-1], 1)), flat, space).detach().to(dtype)


def perturbed(layer):
    """The layer with no parameter left at a special value, such as a bias at 0."""
    with torch.no_grad():
        for parameter in layer.parameters():
            parameter += 0.1 * torch.randn_like(parameter)
    return layer


def assert_near(actual, expected, tolerance):
    """Equal to a share of the expected tensor's norm."""
    assert actual.shape == expected.shape
    error = (actual.double() - expected.double()).norm()
    assert error <= tolerance * expected.double().norm() + 1e-14, f"relative error {error / expected.norm():.1e}"


def plan_of(data=None, **options):
    """What `fit` would do with these options."""
    inputs, given = parse(options)
    return make_plan(read_for(data, inputs, given), given)


def read_as(task=None, **options):
    """The data set that `fit` would read with these options."""
    inputs, given = parse(options | {"task": task})
    return read_for(None, inputs, given)


def written(folder, text, name="table.csv"):
    (folder / name).write_text(text, "utf-8")
    return folder / name


def trials_of(folder):
    storage = optuna.storages.JournalStorage(optuna.storages.journal.JournalFileBackend(str(folder / "study.jsonl")))
    return optuna.load_study(study_name=None, storage=storage).trials


def town(count=60, seed=0):
    """Node and edge tables: people whose club follows from their age, and who mostly know their own club."""
    random = np.random.RandomState(seed)
    club = np.arange(count) % 2
    nodes = pd.DataFrame(
        {
            "id": [f"p{number}" for number in range(count)],
            "age": (30 + 20 * club + 3 * random.normal(size=count)).round(2),
            "city": random.choice(["Oslo", "São Paulo", "Lima"], count),
            "club": np.where(club, "chess", "rowing"),
        }
    )
    source = random.randint(count, size=2 * count)
    target = (source + 2 * random.randint(1, 9, size=2 * count)) % count
    return nodes, pd.DataFrame({"source": nodes.id.to_numpy()[source], "target": nodes.id.to_numpy()[target]})


def citations(alike=True):
    """Bags of words on a graph whose edges mostly join nodes of the same class, if `alike`."""
    random, graph = np.random.default_rng(0), nx.planted_partition_graph(2, 80, 0.08, 0.004 if alike else 0.08, seed=0)
    nodes = pd.DataFrame((random.uniform(size=(160, 60)) < 0.08) * 1).add_prefix("w").assign(y=np.arange(160) // 80)
    return {"nodes": nodes.rename_axis("id"), "edges": nx.to_pandas_edgelist(graph), "target": "y"}


def molecules():
    """Each of ten rings with each of six tails, of which three have a nitrogen."""
    rings = [
        "c1ccccc1",
        "C1CC1",
        "C1CCC1",
        "C1CCCC1",
        "C1CCCCC1",
        "c1ccoc1",
        "c1ccsc1",
        "C1CCOC1",
        "C1CCOCC1",
        "C1CCSC1",
    ]
    table = pd.merge(
        pd.Series(rings, name="ring"), pd.Series(["NC", "OC", "NCC", "CCC", "CNCC", "COCC"], name="tail"), "cross"
    )
    table = table.assign(id=[f"m{number}" for number in table.index], smiles=table["tail"] + table.ring)
    return table.assign(amine=np.where(table.smiles.str.contains("N"), "yes", "no"), size=table.smiles.str.len() - 2.5)


def strokes(count=40):
    """A long table of arcs that turn left or right."""
    random, rows = np.random.RandomState(0), []
    for number in range(count):
        angles = random.uniform(0, 7) + (-1) ** number * np.linspace(0, 5, 5 + number % 4)
        rows += [(number, t, np.cos(a), np.sin(a), ["left", "right"][number % 2]) for t, a in enumerate(angles)]
    return pd.DataFrame(rows, columns=["id", "t", "x", "y", "sense"])


def reversals(count, seed=0):
    """Sentences of three to six letters, and the same backwards."""
    random = np.random.RandomState(seed)
    words = [random.choice(list("abcdef"), random.randint(3, 7)) for _ in range(count)]
    return {"source": [" ".join(own) for own in words], "translation": [" ".join(own[::-1]) for own in words]}


def conllu(words):
    """A sentence from each word's form and head."""
    rows = [
        (n, form, "_", "PUNCT" if form == "." else "X", "_", "_", head, *"___")
        for n, (form, head) in enumerate(words, 1)
    ]
    return "".join("\t".join(map(str, row)) + "\n" for row in rows) + "\n"


def waves(count=60, length=40):
    """`[count, 2, length]` series of a wave beside noise, and each wave's rate, from 1 to 3."""
    random = np.random.RandomState(0)
    rates, phases = random.uniform(1, 3, count), random.uniform(0, 7, (count, 1))
    cases = random.normal(0, 0.1, (count, 2, length))
    cases[:, 0] += np.sin(np.outer(rates, np.linspace(0, 8, length)) + phases)
    return cases, rates


def ts_text(cases, labels, header="@classLabel true"):
    rows = (
        ":".join([*(",".join(map(str, row)) for row in case), str(label)])
        for case, label in zip(cases, labels, strict=True)
    )
    return "\n".join(["@problemName waves", header, "@data", *rows, ""])


def catalogue():
    """A table of child and parent: twelve kinds of goods in two aisles, each kind in five colours."""
    kinds = {"food": "tea soup bread cheese jam rice", "tools": "saw hammer drill spade knife brush"}
    rows = [(aisle, "goods") for aisle in kinds] + [(kind, aisle) for aisle in kinds for kind in kinds[aisle].split()]
    rows += [
        (f"{colour} {kind}", kind) for kind, _ in rows[2:] for colour in ("red", "green", "black", "white", "pale")
    ]
    return pd.DataFrame(rows, columns=["child", "parent"])


def skos_text(links):
    """RDF/XML in which each term's address ends in its number."""
    numbers = {name: number for number, name in enumerate(dict.fromkeys([*links.parent, *links.child]))}
    concepts = [
        f'<s:Concept r:about="http://example.org/{number}"><s:prefLabel xml:lang="en">{name}</s:prefLabel>'
        + "".join(
            f'<s:broader r:resource="http://example.org/{numbers[p]}"/>' for p in links.parent[links.child == name]
        )
        + "</s:Concept>"
        for name, number in numbers.items()
    ]
    spaces = 'xmlns:r="http://www.w3.org/1999/02/22-rdf-syntax-ns#" xmlns:s="http://www.w3.org/2004/02/skos/core#"'
    return "\n".join(['<?xml version="1.0"?>', f"<r:RDF {spaces}>", *concepts, "</r:RDF>"])


def recordings(count=6, segments=9, seed=0):
    """Recordings at 10 Hz in which a sensor rests, sways slowly or shakes, for 40 to 80 steps at a time."""
    random, tables = np.random.default_rng(seed), []
    for number in range(count):
        states = np.repeat(random.permutation(segments) % 3, random.integers(40, 80, segments))
        steps = np.arange(len(states))
        x = np.sin(steps * np.array([0, 0.5, 2.0])[states]) + random.normal(0, 0.15, len(states))
        labels = np.array(["rest", "sway", "shake"])[states]
        tables.append(pd.DataFrame({"id": f"r{number}", "time": steps / 10, "x": x, "state": labels}))
    return pd.concat(tables, ignore_index=True)
