"""The .ts files of the UEA and UCR archives of time series."""

import numpy as np
import pandas as pd

from hyperform.data.files.access import opened, reading
from hyperform.data.files.table import Table
from hyperform.errors import InputError
from hyperform.schema import Source


def read_series(source: Source) -> Table:
    """A row for each point: its case's `id`, from 0; the channels `x0`, `x1`, ...; and any `class` or `target`."""
    with reading(source) as path, opened(path) as file:
        lines = [
            (number, text) for number, line in enumerate(file, 1) if (text := line.strip()) and text[0] not in "#%"
        ]
    facts = {tuple(text.lower().split()[:2]) for _, text in lines if text[0] == "@"}
    cases = [(number, text.split(":")) for number, text in lines if text[0] != "@"]
    if ("@data",) not in facts or not cases:
        raise InputError(f"{source} has no cases below a line @data, as a .ts file of time series has.")
    if ("@timestamps", "true") in facts:
        raise InputError(f"{source}: a .ts file with time stamps is not read. Save it with a row for each point.")
    label = ["class"] * (("@classlabel", "true") in facts) or ["target"] * (("@targetlabel", "true") in facts)
    channels, blocks = len(cases[0][1]) - len(label), []
    for case, (number, parts) in enumerate(cases):
        values = [[value.strip() for value in part.split(",")] for part in parts[:channels]]
        if len(parts) != channels + len(label) or len(set(map(len, values))) != 1:
            raise InputError(f"{source}, line {number}: a case needs {max(1, channels)} channels of one length.")
        constant = [[text.strip()] * len(values[0]) for text in (str(case), *parts[channels:])]
        block = np.array([constant[0], *values, *constant[1:]], dtype=object).T
        # Shorter cases are filled up with missing values.
        known = ~pd.DataFrame(block[:, 1 : channels + 1]).isin(["?", "NaN"]).all(axis=1).to_numpy()
        blocks.append(block[: 1 + np.flatnonzero(known).max(initial=0)])
    rows = np.repeat([number for number, _ in cases], list(map(len, blocks)))
    return Table(str(source), ["id", *(f"x{n}" for n in range(channels)), *label], np.vstack(blocks), rows, ".")
