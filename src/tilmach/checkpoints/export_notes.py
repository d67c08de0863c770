"""What Tilmach leaves in an export for itself, since the stock files have no place for it."""

from pydantic import BaseModel, NonNegativeInt, ValidationError

from tilmach.hub.store import Store, damaged
from tilmach.tokenizer.alphabet import Alphabet

NOTES = "tilmach.json"
SUBWORDS = "subwords.spm"
"""The SentencePiece model that the run was trained with, of which tokenizer.json is a conversion."""
FILLER = "<unused_row_{}>"
"""Names a row that has no token, since other runtimes need a name for each."""


class ExportNotes(BaseModel):
    directions: list[tuple[str, str]] = []
    kept_tokens: list[NonNegativeInt] | None = None
    """The output vocabulary, if it was trimmed."""
    alphabets: tuple[Alphabet, ...] = ()
    by_character: bool = True
    """As in `Extension`. The exports that do not say are of runs that were trained so."""


def read_notes(store: Store) -> ExportNotes:
    try:
        return ExportNotes.model_validate(store.read_json(NOTES))
    except ValidationError:
        raise damaged(store.folder / NOTES) from None
