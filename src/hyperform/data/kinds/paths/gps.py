"""The latitudes and longitudes in a table of paths: their columns, positions without a fix, and the date line."""

import re
from dataclasses import replace

import numpy as np
import pandas as pd

from hyperform.data.dataset import Layout
from hyperform.data.features import Features
from hyperform.io.table import Table

_LATITUDE = re.compile(r".*latitude.*|(.*[\W_])?lat([\W_].*)?|(gps|location)lat", re.IGNORECASE)
_LONGITUDE = re.compile(r".*longitude.*|(.*[\W_])?(lon|lng)([\W_].*)?|((gps|location)[\W_]?)?long?", re.IGNORECASE)
# With more positions than this that cannot be on Earth, the columns are not in degrees.
_MAX_SHARE_OF_IMPOSSIBLE_FIXES = 0.1


def _impossible_fixes(points: Features) -> tuple[list[int], np.ndarray]:
    """The columns that are named for latitude and longitude, and a mask of the rows that cannot be a place."""
    columns = named_for_degrees(points.columns.numeric)
    if not columns:
        return [], np.zeros(len(points), bool)
    latitudes, longitudes = np.abs(points.numbers[:, columns]).T
    # A longitude may continue past the date line, but hardly as far as the fill value 999.
    return columns, (latitudes > 90) | (longitudes >= 999)


def are_gps_tracks(points: Features) -> bool:
    columns, is_impossible = _impossible_fixes(points)
    return bool(columns) and is_impossible.mean() <= _MAX_SHARE_OF_IMPOSSIBLE_FIXES


def without_impossible_fixes(table: Table, points: Features) -> Features:
    """Treat positions such as a latitude of -9999, which loggers write when they have no fix, as missing."""
    columns, is_impossible = _impossible_fixes(points)
    if not is_impossible.any():
        return points
    numbers = points.numbers.copy()
    numbers[np.ix_(is_impossible, np.array(columns))] = np.nan
    table.notes.append(f"{table.name}: {is_impossible.sum():,} positions are not on Earth, and count as empty.")
    return replace(points, numbers=numbers)


def named_for_degrees(names: list[str]) -> list[int]:
    """The indices of the columns that are named for latitude and longitude, if there is exactly one of each."""
    latitudes = [index for index, name in enumerate(names) if _LATITUDE.fullmatch(name)]
    longitudes = [index for index, name in enumerate(names) if _LONGITUDE.fullmatch(name)]
    return latitudes + longitudes if len(latitudes) == len(longitudes) == 1 and latitudes != longitudes else []


def longitudes_not_in_degrees(points: np.ndarray, axes: list[str]) -> list[str]:
    """The columns that are named like a longitude, but whose values are too large to be degrees."""
    columns = zip(axes, points.T, strict=True)
    return [name for name, values in columns if _LONGITUDE.fullmatch(name) and (np.abs(values) > 360).any()]


def unwrap_longitudes(table: Table, points: np.ndarray, owner: np.ndarray, layout: Layout) -> np.ndarray:
    """Let longitudes continue past 180 or 360 degrees, so that a short step across the date line stays short.

    Each path is treated independently of the others.
    """
    axes = layout.nodes.numeric
    if not any("lat" in name.lower() or "longitude" in name.lower() for name in axes):
        return points
    not_degrees = layout.settings_of("paths").get("not_degrees", [])
    for axis, name in enumerate(axes):
        if not _LONGITUDE.fullmatch(name) or name in not_degrees:
            continue
        degrees = pd.Series(points[:, axis])
        steps = degrees.groupby(owner).diff().fillna(0)
        in_range = degrees.abs().groupby(owner).transform("max") <= 360
        crossings = np.sign(steps) * ((steps.abs() > 180) & in_range)
        if crossings.any():
            points = points.copy()
            points[:, axis] -= 360 * crossings.groupby(owner).cumsum()
            cause = f"{name!r} jumps by over 180 in {len(set(owner[crossings != 0])):,} paths"
            table.notes.append(f"{table.name}: {cause}, which are taken to cross the date line.")
    return points
