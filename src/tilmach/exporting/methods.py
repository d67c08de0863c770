"""Which methods give a model that other runtimes can hold. It needs no PyTorch, so `train` can ask first."""

from tilmach.adapters.settings import AdapterSettings
from tilmach.base.wording import all_of


def export_refusal(design: AdapterSettings) -> str | None:
    """Return why a run of this design cannot be exported, in one sentence, or None if it can."""
    if design.folds:
        return None
    stays_apart = {
        "gated LoRA updates": design.lora and design.lora.gated,
        "bottleneck adapters": not AdapterSettings(attention=design.attention, ffn=design.ffn).folds,
        "prefixes": design.prefix,
    }
    parts = all_of([name for name, present in stays_apart.items() if present])
    return (
        f"This method's {parts} have no place in a stock network, so the run cannot be exported; "
        "to export, train with `method` foldable, lora or full."
    )
