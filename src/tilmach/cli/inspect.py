"""`tilmach inspect`."""

from typing import Annotated

import typer

from tilmach.cli.options import Config, Json, Method, print_json, print_table


def inspect(
    model: Annotated[str, typer.Argument(help="A run folder, a Hugging Face name or a checkpoint folder.")],
    method: Method = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Count a model's parameters, and those that a method trains. No weights are downloaded."""
    from tilmach.training import inspection

    found = inspection.inspect(model, method=method, config=config)
    if as_json:
        print_json(found.to_json())
        return
    counts = {"base model": found.parameters, f"trained by {found.method}": found.trainable_parameters}
    print_table(
        ["", "parameters", "share"],
        [[name, f"{n:,}", f"{n / found.parameters:.2%}"] for name, n in counts.items()],
    )
