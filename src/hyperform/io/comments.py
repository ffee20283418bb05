"""The comments of an edge list, which start with # or %, although ids such as #tag may start so too."""

import re
from collections.abc import Iterable, Iterator

# A comment line in a file with a delimiter. There, #1 or #tag may well be an id, so the marker must stand alone.
_COMMENT_LINE = re.compile(r"[#%]+(\s|$)")
# A comment in a space-separated file: a line that starts with a marker, or the end of a line from " # " on.
_SPACED_COMMENT = re.compile(r"^\s*[#%].*|\s#\s.*")
# The same for a space-separated file that has ids such as #tag, in which the marker must stand alone.
_SPACED_COMMENT_AMONG_TAGS = re.compile(r"^\s*[#%]+(\s.*|$)|\s#\s.*")


def is_comment(line: str) -> bool:
    """Whether a line is a comment, whatever the file's delimiter is."""
    return bool(_COMMENT_LINE.match(line))


def without_comments(lines: Iterable[str], sample: list[str], spaced: bool, comment_lines: list[int]) -> Iterator[str]:
    """Yield each line without its comment.

    Args:
        lines: The lines of a file.
        sample: The first of them.
        spaced: Whether their cells are separated by spaces.
        comment_lines: The number of each line that has a comment, counted from 1, is appended to this.
    """
    find_comment = _COMMENT_LINE.match
    if spaced:
        find_comment = (_SPACED_COMMENT_AMONG_TAGS if _has_hashtag_ids(sample) else _SPACED_COMMENT).search
    for number, line in enumerate(lines, 1):
        comment = find_comment(line) if "#" in line or "%" in line else None
        if comment:
            comment_lines.append(number)
            line = line[: comment.start()]
        yield line


def _has_hashtag_ids(lines: list[str]) -> bool:
    """Whether words such as #tag are node ids in a space-separated edge list, rather than the starts of comments.

    They are ids if such a word is the target of an edge, or if several lines that look like edges start with one. An
    edge that was commented out, such as "#1 2", is still a comment, and so is "#nodes 3" above the first edge.
    """
    rows = [_SPACED_COMMENT_AMONG_TAGS.sub("", line).split() for line in lines]
    rows = [row for row in rows if len(row) > 1]
    unmarked = [row for row in rows if not _starts_with_marker(row[0])]
    if any(_starts_with_marker(row[1]) for row in unmarked):
        return True

    ids = {word for row in unmarked for word in row[:2]}
    if unmarked and all(map(str.isdecimal, ids)):
        marked_rows_are_all_on_top = rows.index(unmarked[0]) + len(unmarked) == len(rows)
        if marked_rows_are_all_on_top:
            return False

    edge_widths = {len(row) for row in unmarked or rows[-1:]}

    def is_edge_from_hashtag(row: list[str]) -> bool:
        is_commented_out = row[0][1:] in ids
        has_known_target = not ids or row[1] in ids
        return _starts_with_marker(row[0]) and len(row) in edge_widths and has_known_target and not is_commented_out

    return sum(map(is_edge_from_hashtag, rows)) > 1


def _starts_with_marker(word: str) -> bool:
    return word[0] in "#%"
