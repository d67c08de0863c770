"""`tilmach inspect`."""

from typing import Annotated

import typer

from tilmach.cli.options import Config, Json, Method, OptionalSource, OptionalTarget, print_json, print_table


def inspect(
    model: Annotated[str, typer.Argument(help="A run folder, a Hugging Face name or a checkpoint folder.")],
    method: Method = None,
    corpus: Annotated[
        list[str] | None, typer.Option(help="Use its sentence lengths, and show the letters that it needs.")
    ] = None,
    source: OptionalSource = None,
    target: OptionalTarget = None,
    config: Config = None,
    as_json: Json = False,
) -> None:
    """Show a model's parameters, arithmetic and memory under a method. No weights are downloaded."""
    from tilmach.training import inspection

    found = inspection.inspect(model, method=method, config=config, corpus=corpus, source=source, target=target)
    if as_json:
        print_json(found.to_json())
        return
    counts = {"base model": found.parameters, f"trained by {found.method}": found.trainable_parameters}
    print_table(
        ["Parameters", "", ""],
        [[name, f"{n:,}", f"{n / found.parameters:.2%}"] for name, n in counts.items()],
    )
    print()
    flops = [{**part, "total": sum(part.values())} for part in (found.forward_flops, found.backward_flops)]
    print_table(
        ["GFLOP for {} + {} tokens".format(*found.tokens), "forward", "backward"],
        [[name, *(f"{part[name] / 1e9:.3f}" for part in flops)] for name in flops[0]],
    )
    print()
    memory = {**found.training_bytes, "total": sum(found.training_bytes.values())}
    print_table(["Estimated GPU memory to train", "GiB"], [[name, f"{n / 2**30:.2f}"] for name, n in memory.items()])
    print("", *["In training:"] * bool(found.added and corpus), *found.added, sep="\n")
    print(f"The tuned model {'folds' if found.exportable else 'does not fold'} into a stock checkpoint's layout.")
