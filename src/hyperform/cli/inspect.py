"""The command `hyperform inspect`."""

import json
from typing import Annotated

import typer

from hyperform.cli.flags import Config, training_flags


@training_flags()
def inspect(
    as_json: Annotated[bool, typer.Option("--json", help="Print the findings as JSON.")] = False,
    config: Config = None,
    **settings: object,
) -> None:
    """Show how the input is read, the statistics of its graph, and which models to try. Nothing is trained."""
    from hyperform.workflows.inspect import inspect as describe

    findings = describe(config=config, **settings)
    print(json.dumps(findings, indent=1) if as_json else findings)
