"""The adaptation methods, and their sizes."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field

Method = Literal["lora+bottleneck", "lora", "full"]
DEFAULT_METHOD: Method = "lora+bottleneck"


class AdapterSettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    rank: int = Field(
        16, ge=1, description="LoRA's rank, on the queries and values of every attention block."
    )
    alpha: float = Field(32, gt=0, description="LoRA's update is scaled by alpha / rank.")
    attention_reduction: int = Field(
        16,
        ge=1,
        description="The bottleneck after self-attention is this many times narrower than the model.",
    )
    ffn_reduction: int = Field(2, ge=1, description="The same, after the FFN.")
