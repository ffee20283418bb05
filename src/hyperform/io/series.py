"""Reading time series from the .ts files of the UEA and UCR archives, and from arrays in memory."""

from collections.abc import Iterable, Sequence, Sized
from typing import NamedTuple

import numpy as np
import pandas as pd

from hyperform.errors import InputError
from hyperform.io.access import text_lines
from hyperform.options import Source

_SHAPES = "[cases, channels, time], [cases, time], or a list of [channels, time]"
# The headers of a .ts file that announce labels, and the kind of target that each one means.
_LABEL_HEADERS = {"@classlabel": "classification", "@targetlabel": "regression"}


class Series(NamedTuple):
    """A collection of time series, each of which is called a case."""

    points: np.ndarray  # [points, channels]: the time steps of all cases, concatenated, with NaN for missing values
    sizes: np.ndarray  # [cases]: the length of each case
    labels: np.ndarray | None = None  # [cases], or [cases, targets]
    objective: str | None = None  # "classification" or "regression", if the file says which


def read_series(source: Source) -> Series:
    """Read a .ts file.

    Its headers start with @. Each other line is a case: its channels and then its label, separated by colons. The
    values of a channel are separated by commas, and ? is a missing value.
    """
    headers = set()
    case_lines = []
    with text_lines(source) as file:
        for number, line in enumerate(file, 1):
            text = line.strip()
            if text.startswith("@"):
                headers.add(tuple(text.lower().split()[:2]))
            elif text and not text.startswith(("#", "%")):
                case_lines.append((number, text))
    if ("@data",) not in headers or not case_lines:
        raise InputError(f"{source} has no cases below a line @data, as a .ts file of time series has.")
    if ("@timestamps", "true") in headers:
        raise InputError(f"{source}: a .ts file with time stamps is not supported. Save it with a row for each point.")

    objective = next((name for header, name in _LABEL_HEADERS.items() if (header, "true") in headers), None)
    label_count = 1 if objective else 0
    _, first_case = case_lines[0]
    channel_count = max(1, len(first_case.split(":")) - label_count)
    cases = []
    labels = []
    for number, text in case_lines:
        location = f"{source}, line {number}"
        fields = text.split(":")
        channels = [field.replace("?", "NaN").split(",") for field in fields[:channel_count]]
        if len(fields) != channel_count + label_count or len(set(map(len, channels))) != 1:
            label_hint = ", and then its label" if objective else ""
            raise InputError(f"{location}: a case needs {channel_count} channels of one length{label_hint}.")
        cases.append(_as_floats(channels, location))
        labels.append(fields[-1].strip())
    return _concatenate(cases)._replace(labels=np.array(labels) if objective else None, objective=objective)


def from_arrays(given: Source, name: str, channels: int | None = None) -> Series:
    """Convert series in memory: `[cases, channels, time]`, `[cases, time]`, or a list of `[channels, time]`.

    A case of the shape `[time, 1]`, as Keras and tslearn have it, is one channel, unless a model is known to have
    several `channels`. A DataFrame may be indexed by case and time, or have a whole series in each cell, as in sktime.
    """
    rows = _cases_of_frame(given) if isinstance(given, pd.DataFrame) else given
    is_collection = getattr(rows, "ndim", 1) != 0
    if not (is_collection and isinstance(rows, Sized) and isinstance(rows, Iterable) and len(rows)):
        raise InputError(f"{name} has no case. It must be {_SHAPES}.")
    cases = [_as_floats(case, f"{name}, case {number}") for number, case in enumerate(rows)]
    if all(case.ndim == 2 and case.shape[1] == 1 for case in cases) and channels in (None, 1):
        cases = [case.T for case in cases]
    for number, case in enumerate(cases):
        if case.ndim not in (1, 2) or not case.size:
            raise InputError(f"{name} must be {_SHAPES}, but case {number} has the shape {list(case.shape)}.")
        if case.shape[:-1] != cases[0].shape[:-1]:
            shapes = f"case 0 has the shape {list(cases[0].shape)}, and case {number} {list(case.shape)}"
            raise InputError(f"{name}: {shapes}. Each must be [channels, time], with the same channels.")
    return _concatenate([np.atleast_2d(case) for case in cases])


def _cases_of_frame(frame: pd.DataFrame) -> Sequence[object]:
    if isinstance(frame.index, pd.MultiIndex):
        by_case = frame.groupby(level=list(range(frame.index.nlevels - 1)), sort=False)
        return [case.sort_index(level=-1).to_numpy().T for _, case in by_case]
    return frame.to_numpy().tolist()


def _as_floats(values: object, location: str) -> np.ndarray:
    """Convert nested lists, an array or a tensor to float64. `location` says where they are, for messages."""
    try:
        numbers = np.asarray(values.detach().cpu() if hasattr(values, "detach") else values, float)
    except (ValueError, TypeError) as error:
        raise InputError(f"{location}: {error}.") from error
    if np.isinf(numbers).any():
        raise InputError(f"{location}: a value is infinite.")
    return numbers


def _concatenate(cases: Sequence[np.ndarray]) -> Series:
    """Concatenate `[channels, time]` arrays, without the trailing missing values with which short cases are padded."""
    sizes = []
    for case in cases:
        observed_steps = np.flatnonzero(~np.isnan(case).all(0))
        sizes.append(1 + observed_steps.max(initial=0))
    points = np.vstack([case[:, :size].T for case, size in zip(cases, sizes, strict=True)])
    return Series(points, np.array(sizes))


def filled_along_paths(points: np.ndarray, owner: np.ndarray) -> np.ndarray:
    """Fill missing values forwards and then backwards within each path. `owner` is the path of each point.

    Imputing the mean of all paths instead would put a spike into the path.
    """
    if not np.isnan(points).any():
        return points
    return pd.DataFrame(points).groupby(owner).ffill().groupby(owner).bfill().to_numpy()
