"""hyperform inspect"""

import json
from dataclasses import fields
from pathlib import Path
from typing import Annotated, Any

import typer

from hyperform.cli.flags import with_flags
from hyperform.options import Inputs, Options


@with_flags([*fields(Inputs), *fields(Options)])
def inspect(
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
    config: Annotated[Path | None, typer.Option(help="A TOML file of settings, which flags override.")] = None,
    **settings: Any,
) -> None:
    """Say how the input is understood, what its graph is like, and which models to try. Nothing is trained."""
    from hyperform import api

    findings = api.inspect(config=config, **settings)
    print(json.dumps(findings, indent=1) if as_json else findings)
