"""Turns the formulas and examples of our docstrings into what Markdown can show, for the API reference."""

import re
from typing import Any

import griffe
from latex2mathml.converter import convert


def _displayed(found: re.Match[str]) -> str:
    lines = found[1].replace("&", "").split(r"\\")
    return "".join(f"<div>{convert(line.strip(), display='block')}</div>\n" for line in lines) + "\n"


class AsMarkdown(griffe.Extension):
    def on_instance(self, *, obj: griffe.Object, **_: Any) -> None:
        if obj.docstring:
            text = re.sub(r"\.\. math::(.+?)\n\n", _displayed, obj.docstring.value, flags=re.DOTALL)
            text = re.sub(r":math:`(.+?)`", lambda found: f"<span>{convert(found[1])}</span>", text)
            obj.docstring.value = re.sub(r"^>>> .*", r"```pycon\n\g<0>\n```", text, count=1, flags=re.DOTALL | re.M)
