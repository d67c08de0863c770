"""What `align` takes besides its files."""

from pydantic import Field

from tilmach.base.settings import TextSettings


class AlignmentSettings(TextSettings, title="Alignment"):
    lines: bool = Field(default=False, description="Each line is one sentence already.")
    min_confidence: float = Field(
        default=50, ge=0, le=100, description="Leave links with a lower confidence (0 to 100) out of the corpus."
    )
    encoder: str = Field(
        default="auto",
        description="A multilingual encoder's name or folder, or none. auto is LaBSE, if it knows the languages.",
    )
