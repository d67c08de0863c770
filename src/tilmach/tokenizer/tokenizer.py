"""Each family's token layout, and the tokenizer that fills it in for a pair of languages."""

import re
import unicodedata
from contextlib import suppress
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import langcodes

from tilmach.base.errors import LanguageError, ModelError
from tilmach.text.languages import Language, Languages, find_tag, recognise_language
from tilmach.tokenizer import language_codes
from tilmach.tokenizer.alphabet import Alphabet, alphabet_of
from tilmach.tokenizer.direction import Direction, Frame
from tilmach.tokenizer.extension import Extension, SideName
from tilmach.tokenizer.subwords import SPACE, SentencePieces, Subwords


class Layout(NamedTuple):
    """In a template, X is the sentence, S and T are the languages' codes, START is the config's start token,
    PROMPT is T5's instruction, and any other word is a token of the vocabulary."""

    source: str
    target: str
    code_pattern: str = r"(?!)"
    """What a language code looks like as a token; the group is the bare code."""
    appended: tuple[str, ...] = ()
    """The tokens that follow the subword model's pieces."""
    new_code: str = ""
    """How the family would spell a code that it lacks."""

    def has_slot(self, slot: str) -> bool:
        return slot in f"{self.source} {self.target}".split()

    def code_for(self, language: Language) -> str:
        long = language.code
        with suppress(LookupError):
            long = langcodes.Language.make(long).to_alpha3()
        script = f"_{language.script}" if language.script in language.tag else ""
        return self.new_code.format(
            short=language.code, long=long, script=language.script, odd_script=script, place=script or "_XX"
        )


_FAIRSEQ_CODE = r"([a-z]{2,3}_[A-Z][A-Za-z]{1,3}(?:_[A-Z]{2}|_\d{3})?(?:-x-\w+)?)"
_MBART_CODE = "{short}{place}"
_M2M100 = Layout("S X </s>", "START T X </s>", r"__([a-z]{2,3}(?:[-_]\w+)?)__", new_code="__{short}{odd_script}__")

LAYOUTS = {
    "mbart-cc25": Layout("X </s> S", "T X </s> T", _FAIRSEQ_CODE, language_codes.MBART_25, _MBART_CODE),
    # mBART is trained from its last label, whatever start token a config names.
    "mbart-50": Layout("S X </s>", "</s> T X </s>", _FAIRSEQ_CODE, language_codes.MBART_50, _MBART_CODE),
    "nllb": Layout("S X </s>", "START T X </s>", _FAIRSEQ_CODE, language_codes.NLLB, "{long}_{script}"),
    "m2m100": _M2M100._replace(appended=tuple(f"__{code}__" for code in language_codes.M2M100)),
    "wmt21": _M2M100._replace(appended=tuple(f"__{code}__" for code in language_codes.WMT21)),
    "marian": Layout("X </s>", "START X </s>", r">>(.+)<<"),
    "marian-multi": Layout("T X </s>", "START X </s>", r">>(.+)<<", new_code=">>{long}{odd_script}<<"),
    "bart": Layout("<s> X </s>", "START <s> X </s>"),
    "t5": Layout("PROMPT X </s>", "START X </s>", r"<2([\w-]+)>"),
    # The tag was written as text in training, so SentencePiece put a space before it.
    "madlad": Layout(f"{SPACE} T X </s>", "START X </s>", r"<2([\w-]+)>", new_code="<2{short}{odd_script}>"),
}


class TokenizerSide(NamedTuple):
    subwords: Subwords
    specials: dict[str, int]
    """The rows of the tokens that text never produces, language codes included."""


@dataclass(frozen=True, eq=False, repr=False)
class Tokenizer:
    model_name: str
    layout: Layout
    source: TokenizerSide
    target: TokenizerSide
    start: int
    max_tokens: int
    fixed_source: Language | None = None
    """The one language that an OPUS-MT model reads, if its files name one; likewise `fixed_target`."""
    fixed_target: Language | None = None
    extension: Extension = field(default_factory=Extension)
    tuned_for: tuple[Languages, ...] = ()
    """The directions of the run that this model was exported from."""
    alphabets: tuple[Alphabet, ...] = ()
    by_character: bool = False
    """As in `Extension`."""

    @property
    def default_languages(self) -> Languages | None:
        if self.tuned_for:
            return None if self.tuned_for[1:] else self.tuned_for[0]
        return (self.fixed_source, self.fixed_target) if self.fixed_source and self.fixed_target else None

    @property
    def codes(self) -> dict[str, int]:
        """The row of each bare language code. MADLAD's tags for regions, scripts and tasks are left out."""
        matches = (re.fullmatch(self.layout.code_pattern, token) for token in self.source.specials)
        return {
            match[1]: self.source.specials[match[0]]
            for match in matches
            if match and re.match(r"[a-z]{2,3}(?![a-z])", match[1])
        }

    @property
    def _askable(self) -> dict[str, int]:
        """`codes`, also under their true names. Release 0.2.0 lacked those, so its runs learned pt-BR as `por`."""
        misnamed = {} if self.by_character else language_codes.MISNAMED
        return {misnamed[code]: row for code, row in self.codes.items() if code in misnamed} | self.codes

    def accepts(self, slot: str, language: Language) -> bool:
        """Whether `language` can be the source ("S") or the target ("T")."""
        fixed = self.fixed_source if slot == "S" else self.fixed_target
        own = [fixed.given] if fixed else []
        if self.layout.has_slot(slot):
            return bool(find_tag(language, [*self._askable, *own]))
        added = self.extension.sources if slot == "S" else self.extension.targets
        tuned = [pair[slot == "T"].tag for pair in self.tuned_for]
        return not fixed or bool(find_tag(language, [*own, *added, *tuned]))

    def extended(self, extension: Extension, separate_tables: bool) -> "Tokenizer":
        source = _extended(self.source, extension, "source", separate_tables)
        shared = self.target is self.source
        target = source if shared else _extended(self.target, extension, "target", separate_tables)
        earlier = {alphabet.language: alphabet for alphabet in self.alphabets}
        own = {each.language: each.after(earlier.get(each.language, Alphabet())) for each in extension.alphabets}
        return replace(
            self,
            source=source,
            target=target,
            extension=extension,
            alphabets=tuple((earlier | own).values()),
            by_character=extension.by_character,
        )

    def in_context(self) -> "Tokenizer":
        source = self.source._replace(subwords=self.source.subwords.in_context())
        shared = self.target is self.source
        target = source if shared else self.target._replace(subwords=self.target.subwords.in_context())
        return replace(self, source=source, target=target)

    def direction(self, source: Language, target: Language) -> Direction:
        alphabets = alphabet_of(source, self.alphabets), alphabet_of(target, self.alphabets)
        if self.by_character:  # Such a run does not say what case it was trained on.
            alphabets = Alphabet(capitals=True), alphabets[1]
        source, target = alphabets[0].applied_to(source), alphabets[1].applied_to(target)
        slots = {"START": [self.start]}
        for slot, language, fixed, verb in (
            ("S", source, self.fixed_source, "from"),
            ("T", target, self.fixed_target, "into"),
        ):
            if self.layout.has_slot(slot):
                slots[slot] = self._code(language, fixed)
            elif fixed and not self.accepts(slot, language):
                raise LanguageError(
                    f"{self.model_name} translates only {verb} {fixed.name}, not {language.name}; "
                    "check `source` and `target`, or choose a model for this pair."
                )
        if self.layout.has_slot("PROMPT"):
            [slots["PROMPT"]] = self.source.subwords.encode([prompt_for(source, target)])
        return Direction(
            source,
            target,
            self.source.subwords,
            self.target.subwords,
            self._frame(self.layout.source, self.source, slots),
            self._frame(self.layout.target, self.target, slots),
            eos=self._row("</s>", self.target),
            max_tokens=self.max_tokens,
            alphabets=alphabets,
        )

    def _code(self, language: Language, fixed: Language | None) -> list[int]:
        codes = self._askable
        if code := find_tag(language, codes):
            return [codes[code]]
        if fixed and find_tag(language, [fixed.given]):
            return []  # An OPUS-MT model may have codes for a few dialects and none for its main target.
        other_script = [code for code in codes if (own := recognise_language(code)) and own.code == language.code]
        raise LanguageError(
            f"{self.model_name} has no code for {language.name} ({language.given}); "
            f"choose another model, or one of: {', '.join(other_script or sorted(codes))}."
        )

    def _frame(self, template: str, side: TokenizerSide, slots: dict[str, list[int]]) -> Frame:
        def fill(words: str) -> tuple[int, ...]:
            parts = (slots[word] if word in slots else [self._row(word, side)] for word in words.split())
            return tuple(token for part in parts for token in part)

        return Frame(*map(fill, template.split("X")))

    def _row(self, token: str, side: TokenizerSide) -> int:
        try:
            return side.specials[token] if token in side.specials else side.subwords.names.index(token)
        except ValueError:
            raise ModelError(
                f"The tokenizer of {self.model_name} has no {token}; use the files that came with the model."
            ) from None


def prompt_for(source: Language, target: Language) -> str:
    """T5's instruction. Few vocabularies have every accent in names such as Māori."""
    prompt = unicodedata.normalize("NFKD", f"translate {source.name} to {target.name}:")
    return prompt.encode("ascii", "ignore").decode()


def _extended(side: TokenizerSide, extension: Extension, name: SideName, separate_tables: bool) -> TokenizerSide:
    if not isinstance(side.subwords, SentencePieces):
        return side
    table: SideName = name if separate_tables else "both"
    names = side.subwords.names + [""] * len(extension.new_rows(table))
    for piece in extension.pieces_of(name) if separate_tables else extension.pieces:
        names[piece.row] = piece.text
    codes = {} if table == "target" else {code.token: code.row for code in extension.codes}
    scores = {piece.text: piece.score for piece in extension.pieces_of(name)}
    kept = [piece.text for piece in extension.pieces_of(name) if piece.kind == "kept"]
    return TokenizerSide(side.subwords.extended(names, scores, kept), side.specials | codes)
