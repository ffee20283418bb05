"""The kinds of input. To add one, subclass `base.InputKind` in a file of its own, and give it a line here."""

from pathlib import Path

from hyperform.schema import Entry, Option, choice

KINDS = {
    "nodes": Entry(
        f"{__name__}.graphs:Nodes",
        nodes=Option(Path, "A table with a row for each node: its id, features and target.", predicts=True),
        edges=Option(Path, "A table of edges, or a GraphML, GEXF, GML, Pajek, SIF or .mtx file.", predicts=True),
        ends=Option(list[str], "The two columns of --edges, by name or number. Default: source,target.", predicts=True),
        no_header=Option(bool, "The first row of --edges is an edge.", False, predicts=True),
        feature_matrix=Option(Path, "Features with a row for each node: .npy, or a sparse .npz.", predicts=True),
        edge_weight=Option(str, "The column of --edges that holds weights. Default: weight, if it is there."),
        edge_features=Option(list[str], "The columns of --edges that hold features."),
        bipartite=Option(bool, "For links: the two ends are two sets of nodes, such as users and items.", False),
        graph_column=Option(str, "For many graphs: the column that says which graph a node is in.", predicts=True),
    ),
    "graphs": Entry(
        f"{__name__}.graphs:Graphs", tu=Option(Path, "A folder of graphs in the TU format.", predicts=True)
    ),
    "molecules": Entry(
        f"{__name__}.molecules:Molecules",
        molecules=Option(Path, "A table with a column of SMILES, or an SDF or .smi file.", predicts=True),
        smiles_column=Option(str, "The column of SMILES. Default: smiles.", predicts=True),
    ),
    "paths": Entry(
        f"{__name__}.paths:Paths",
        paths=Option(
            Path, "A table of points, with their path's id, coordinates and target; or a .ts file.", predicts=True
        ),
        test_paths=Option(Path, "Paths to test on. Default: NAME_TEST.ts beside NAME_TRAIN.ts, else some held out."),
        time_column=Option(str, "The column of a path's times, or that links are split by.", predicts=True),
        date_order=Option(str, "How to read a date such as 01/02/03.", choices=("dmy", "mdy", "ymd"), predicts=True),
    ),
    "meshes": Entry(
        f"{__name__}.meshes:Meshes",
        meshes=Option(Path, "A folder that holds a folder of meshes for each class.", predicts=True),
        coordinates=choice(
            "intrinsic own",
            "A vertex's features: heat-kernel signatures, which bending keeps (default), or its position.",
        ),
    ),
    "hierarchies": Entry(
        f"{__name__}.hierarchies:Hierarchies",
        hierarchy=Option(
            Path,
            "A table of child and parent, or of paths such as a > b > c; or an OBO, OWL, SKOS or Newick file. --nodes "
            "may add each term's name and definition.",
        ),
    ),
    "sentences": Entry(
        f"{__name__}.sentences:Sentences",
        source=Option(Path, "Text to learn to translate: a file with one sentence a line."),
        translation=Option(Path, "The translations of --source, line by line."),
        val_source=Option(Path, "Sentences to validate on. Default: some held out of --source."),
        val_translation=Option(Path, "The translations of --val-source, line by line."),
        test_source=Option(Path, "Sentences to test on. Default: some held out of --source."),
        test_translation=Option(Path, "The translations of --test-source, line by line."),
    ),
}
