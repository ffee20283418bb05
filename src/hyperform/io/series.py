"""Time series: the .ts files of the UEA and UCR archives, and arrays."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from hyperform.errors import InputError
from hyperform.io.access import opened, reading
from hyperform.options import Source

_SHAPES = "[cases, channels, time], [cases, time], or a list of [channels, time]"


class Series(NamedTuple):
    points: np.ndarray  # [points, channels], case by case, with NaN for what is missing
    sizes: np.ndarray  # [cases]
    labels: np.ndarray | None = None  # [cases], or [cases, targets]
    objective: str | None = None  # where the file says whether its labels are classes or amounts


def read_series(source: Source) -> Series:
    with reading(source) as path, opened(path) as file:
        lines = [(number, text) for number, line in enumerate(file, 1) if (text := line.strip())[:1] not in "#%"]
    facts = {tuple(text.lower().split()[:2]) for _, text in lines if text[0] == "@"}
    lines = [(number, text) for number, text in lines if text[0] != "@"]
    if ("@data",) not in facts or not lines:
        raise InputError(f"{source} has no cases below a line @data, as a .ts file of time series has.")
    if ("@timestamps", "true") in facts:
        raise InputError(f"{source}: a .ts file with time stamps is not read. Save it with a row for each point.")
    objectives = {"@classlabel": "classification", "@targetlabel": "regression"}
    objective = next((objective for fact, objective in objectives.items() if (fact, "true") in facts), None)
    channels, cases, labels = max(1, lines[0][1].count(":") + (not objective)), [], []
    for number, text in lines:
        parts = text.split(":")
        values = [part.replace("?", "NaN").split(",") for part in parts[:channels]]
        if len(parts) != channels + bool(objective) or len(set(map(len, values))) != 1:
            then = ", and then its label" * bool(objective)
            raise InputError(f"{source}, line {number}: a case needs {channels} channels of one length{then}.")
        cases.append(_numbers(values, f"{source}, line {number}"))
        labels.append(parts[-1].strip())
    return _joined(cases)._replace(labels=np.array(labels) if objective else None, objective=objective)


def from_arrays(given: Any, name: str) -> Series:
    """Series in memory, in one of the usual shapes."""
    cases = given.to_numpy() if isinstance(given, pd.DataFrame) else given
    if not hasattr(cases, "__len__") or getattr(cases, "ndim", 1) == 0 or not len(cases):
        raise InputError(f"{name} has no case. It must be {_SHAPES}.")
    cases = [_numbers(case, f"{name}, case {number}") for number, case in enumerate(cases)]
    for number, case in enumerate(cases):
        if case.ndim not in (1, 2) or not case.size:
            raise InputError(f"{name} must be {_SHAPES}, but case {number} has the shape {list(case.shape)}.")
        if case.shape[:-1] != cases[0].shape[:-1]:
            shapes = f"case 0 has the shape {list(cases[0].shape)}, and case {number} {list(case.shape)}"
            raise InputError(f"{name}: {shapes}. Each must be [channels, time], with the same channels.")
    return _joined(list(map(np.atleast_2d, cases)))


def _numbers(values: Any, where: str) -> np.ndarray:
    try:
        numbers = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values, float)
    except (ValueError, TypeError) as error:
        raise InputError(f"{where}: {error}.") from error
    if np.isinf(numbers).any():
        raise InputError(f"{where}: a value is infinite.")
    return numbers


def _joined(cases: Sequence[np.ndarray]) -> Series:
    """Shorter cases are often filled up with missing values, which are cut off."""
    sizes = np.array([1 + np.flatnonzero(~np.isnan(case).all(0)).max(initial=0) for case in cases])
    return Series(np.vstack([case[:, :size].T for case, size in zip(cases, sizes, strict=True)]), sizes)


def held(points: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """Fill each gap from the point next to it. The mean of all paths would put a spike into this one."""
    if not np.isnan(points).any():
        return points
    return pd.DataFrame(points).groupby(owner).ffill().groupby(owner).bfill().to_numpy()
