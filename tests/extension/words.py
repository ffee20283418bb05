"""A toy kind of input, in one file: a table of words, each of which is a chain of its letters."""

from dataclasses import replace

import numpy as np

from hyperform.data.dataset import Dataset, Layout
from hyperform.data.features import Columns, Features
from hyperform.io import read_table
from hyperform.data.kinds.base import InputKind
from hyperform.data.kinds.roles import Roles


class Words(InputKind):
    def read(self, inputs, purpose):
        table = read_table(inputs.words, "words", inputs.skip_rows)
        words = table.filled(table.column("word", "the words"), "word")
        owner = np.repeat(np.arange(len(words)), [len(word) for word in words])
        first = np.flatnonzero(owner[1:] == owner[:-1])
        letters = Features(Columns([], ["letter"]), np.empty((len(owner), 0)), [np.array(list("".join(words)), object)])
        layout = Layout(letters.columns, kind=self.name)
        dataset = Dataset(table.name, layout, words, letters, np.stack([first, first + 1]), owner=owner)
        purpose = replace(purpose, needs_target=purpose.needs_target and purpose.layout is None)
        return Roles.assign(table, inputs, purpose, ["word"], False).label(dataset, table)
