"""How a run's corpus writes one language. Runs and exports keep this, so that later text is treated alike."""

from collections.abc import Iterable
from dataclasses import replace

from pydantic import BaseModel, ConfigDict

from tilmach.text.languages import Language, find_tag


class Alphabet(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid")

    language: str = ""
    """Its tag. An alphabet without one is that of a language that no run has learned, and changes nothing."""
    script: str = ""
    word_punctuation: str = ""
    """Marks that are letters in this language, such as ' and +."""
    learned: str = ""
    """Characters that the base model is not shown, but that training showed often enough."""
    rare: str = ""
    """Characters that have a token, but that training showed too rarely. They stay protected."""
    capitals: bool = False
    """Whether capitals may be its ordinary case, as they are in sign language glosses, and so are left as they are."""
    lowercase: bool = False
    normalize_punctuation: bool = False
    words: str = ""
    """Those that a student met: names as written, and in lower case all that it learned to translate."""

    def applied_to(self, language: Language) -> Language:
        script = language.script if language.script_stated else self.script or language.script
        return replace(language, script=script, word_punctuation=self.word_punctuation)

    def after(self, earlier: "Alphabet") -> "Alphabet":
        """Return the alphabet of a model that was tuned on `earlier` first."""
        learned = {*self.learned, *earlier.learned}
        rare = {*self.rare, *earlier.rare} - learned
        return self.model_copy(update={"learned": "".join(sorted(learned)), "rare": "".join(sorted(rare))})


def alphabet_of(language: Language, alphabets: Iterable[Alphabet]) -> Alphabet:
    by_tag = {alphabet.language: alphabet for alphabet in alphabets}
    return by_tag.get(find_tag(language, by_tag) or "", Alphabet())
