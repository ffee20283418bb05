"""The points of a hierarchy's terms."""

import numpy as np

from hyperform.data.kinds.hierarchies.ids import column_ids, has_decimals, normalised
from hyperform.errors import InputError, suggestion
from hyperform.runs.points import Points


class TermPoints(Points):
    """Points whose ids may be codes with a decimal point. Among such codes, 250.0 never stands for 250."""

    def find(self, item: str) -> int:
        if len(found := np.flatnonzero(self.ids == item)):
            return int(found[0])
        looks_like_float = column_ids([item]) != [normalised(item)]
        if looks_like_float and has_decimals(self.ids):
            raise InputError(f"The run has no point for {item!r}.{suggestion(item, self.ids[:20_000])}")
        return super().find(item)
