"""How labels get into the other language."""

from typing import Annotated

from pydantic import Field

from tilmach.base.settings import HardwareSettings, WordPunctuation
from tilmach.search.settings import Beam, SearchSettings

ANSWER_MODEL = "distilbert/distilbert-base-cased-distilled-squad"
SPACY_MODEL = "en_core_web_sm"
KeepFlagged = Annotated[bool, Field(description="Keep train and dev examples whose translation failed a guard.")]


class ProjectionSettings(HardwareSettings, title="Labels"):
    min_confidence: float = Field(
        default=0.0, ge=0, le=1, description="From 0 to 1. A span, or a sentence's tags, less sure is not placed."
    )


class CarrySettings(ProjectionSettings):
    paper: bool = Field(
        default=False, description="Label as the paper did: answers by DistilBERT, ner word by word, pos by spaCy."
    )
    labeller: str | None = Field(
        default=None, description="For `paper`, another answering model or spaCy pipeline. The defaults read English."
    )
    word_punctuation: WordPunctuation = Field(
        default=None, description="Marks that are letters in the new language; by default those that the run learned."
    )
    beam: Beam = SearchSettings.beam
    keep_flagged: KeepFlagged = False
    min_kept: float = Field(default=0.5, ge=0, le=1, description="Stop if a smaller share of the labels is left.")

    def labelled_by(self, kind: str) -> str:
        """What made the labels, where they are not the gold ones."""
        ways = {
            "qa": self.labeller or ANSWER_MODEL,
            "ner": "word-by-word translation",
            "pos": f"spaCy {self.labeller or SPACY_MODEL}",
        }
        return f"model: {ways[kind]}" if self.paper and kind in ways else ""
