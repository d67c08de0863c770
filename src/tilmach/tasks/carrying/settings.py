"""How labels get into the other language."""

from pydantic import BaseModel, ConfigDict, Field

from tilmach.search.settings import MAX_BEAM, SearchSettings
from tilmach.tasks.examples import Kind
from tilmach.text.orthography import WordPunctuation

ANSWER_MODEL = "distilbert/distilbert-base-cased-distilled-squad"
SPACY_MODEL = "en_core_web_sm"


class CarrySettings(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    beam: int = Field(default=SearchSettings.beam, ge=1, le=MAX_BEAM)
    min_confidence: float = Field(default=0.0, ge=0, le=1)
    """A span below this counts as not placed. For pos, it applies to the mean over a sentence."""
    paper: bool = False
    """In place of projection: a model's answers for qa, word-by-word translation for ner, spaCy's tags for pos."""
    labeller: str | None = None
    """The question-answering model or spaCy pipeline for `paper`. The defaults read English."""
    word_punctuation: WordPunctuation = None
    """Marks that are letters in the target language; by default those that the run learned."""
    device: str = "auto"

    def labelled_by(self, kind: Kind) -> str:
        """What made the labels, where they are not the gold ones."""
        ways = {
            "qa": self.labeller or ANSWER_MODEL,
            "ner": "word-by-word translation",
            "pos": f"spaCy {self.labeller or SPACY_MODEL}",
        }
        return f"model: {ways[kind]}" if self.paper and kind in ways else ""
