"""Formats that users may take for a table, but that hyperform does not read. Each is refused by its name."""

import re

from hyperform.errors import InputError
from hyperform.io.access import opened, reading, suffix
from hyperform.options import Source

XML = "XML or HTML"
_AS_TABLE = "Save it as CSV or Parquet."
_AS_ARRAY = "Load it in Python and pass the array to hyperform.fit, or save it as CSV."
_UNPACK = "Unpack it first. Only gzip and zip are read as they are."

# For each format: its name, its suffixes, a pattern for the start of its content, and what to do about it.
_FORMATS = [
    ("GPX", ".gpx", rb"<[\s\S]*<gpx\b|<gpx\b", "Save its points as CSV, with the columns id, time, lat and lon."),
    ("KML", ".kml .kmz", rb"<[\s\S]*<kml\b", "Save its points as CSV, with the columns id, time, lat and lon."),
    ("OWL/XML", ".owx", rb"(<[?!][\s\S]*)?<(owl:)?Ontology\b(?![^>]*rdf:about)", "Save it as RDF/XML or Turtle."),
    ("OWL in functional or Manchester syntax", ".ofn .omn", rb"(Prefix|Ontology)[(:]", "Save it as RDF/XML or Turtle."),
    (XML, ".xml .html .htm", rb"<(\?xml|!DOCTYPE|html)", _AS_TABLE),
    ("JSON", ".json .jsonl .ndjson .jsonld .geojson", rb'(\[\s*)?\{\s*"|\[\s*\[\s*["\d]', _AS_TABLE),
    ("ARFF", ".arff", rb"(%.*\s+)*@(?i:relation)\s", "Save it as CSV, or use the archive's .ts or .tsv file."),
    ("NumPy's .npy or .npz", ".npy .npz", rb"\x93NUMPY", _AS_ARRAY),
    ("MATLAB's .mat", ".mat", rb"MATLAB \d", _AS_ARRAY),
    ("HDF5", ".h5 .hdf5 .h5ad", rb"\x89HDF", _AS_ARRAY),
    ("a Python pickle", ".pkl .pickle .pt .pth .gpickle", rb"\x80[\x02-\x05]", _AS_ARRAY),
    ("R's .rds or .RData", ".rds .rda .rdata", rb"RD[AX]\d\n", _AS_TABLE),
    ("Arrow or Feather", ".arrow .feather", rb"ARROW1", _AS_TABLE),
    ("SQLite", ".sqlite .sqlite3", rb"SQLite format", _AS_TABLE),
    ("a spreadsheet other than xlsx", ".xls .xlsb .ods .numbers", rb"\xd0\xcf\x11\xe0", "Save it as xlsx or CSV."),
    ("an archive", ".bz2 .xz .zst .7z .rar .tar .tgz", rb"BZh\d1AY|\xfd7zXZ|7z\xbc\xaf|Rar!\x1a", _UNPACK),
    ("gzip", "", rb"\x1f\x8b", "Add .gz to its name."),
    ("zip or xlsx", "", rb"PK\x03\x04", "Give its name the suffix .zip or .xlsx."),
    ("Parquet", "", rb"PAR1\x15", "Give its name the suffix .parquet."),
]
_BYTES_EXAMINED = 4096


def refuse_foreign_format(source: Source, readable: str = "") -> None:
    """Raise an InputError that names a file's format, if its suffix or its first bytes show one that is not read.

    `readable` is the name of a format that the caller reads after all.
    """
    with reading(source) as path, opened(path) as file:
        start = file.read(_BYTES_EXAMINED).removeprefix(b"\xef\xbb\xbf").lstrip()
    by_content = [entry for entry in _FORMATS if re.match(entry[2], start)]
    by_suffix = [entry for entry in _FORMATS if suffix(source) in entry[1].split()]
    if matches := by_content or by_suffix:
        name, _, _, advice = matches[0]
        if name != readable:
            raise InputError(f"{source} is {name}, a format that is not read here. {advice}")
