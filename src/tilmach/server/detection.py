"""Which of a server's languages a text is in."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import replace
from functools import cache

import langcodes
import numpy as np

from tilmach.base.errors import LanguageError
from tilmach.corpus.filters.identifier import load_identifier
from tilmach.server.catalogue import client_codes
from tilmach.server.messages import Detection
from tilmach.text.languages import find_tag, parse_language, recognise_language
from tilmach.text.orthography import prose_of, script_of

_SHORTEST_JUDGED_ALONE = 40
_LONGEST_READ = 2000
_SURE, _LEAST_ODDS, _LEAST_SHARE = 80.0, 20, 0.01
# Chosen on GTK 2's catalogues in 43 languages, so that confidence is about the share of right answers.
_SHARPNESS, _PRIOR_WEIGHT, _PRIOR_FADES_FROM = 2.0, 0.5, 20


class Detector:
    def __init__(self, tags: Sequence[str]) -> None:
        self._identifier = load_identifier()
        self._families = {tag: self._identifier.columns(parse_language(tag)) for tag in tags}
        self._languages = list(map(recognise_language, self._identifier.labels))
        writers = [langcodes.Language.get(label).writing_population() for label in self._identifier.labels]
        self._prior = np.log(np.array(writers) + 1e6)

    def rank(self, text: str, tags: Sequence[str], refuse_others: bool = False) -> list[Detection]:
        """Likeliest first. Confidence is a share among all that the identifier knows, so a stranger's is low."""
        text = prose_of(text[:_LONGEST_READ])
        # A word or two say little, so there it counts how many people write a language.
        weight = _PRIOR_WEIGHT * _PRIOR_FADES_FROM / max(len(text), _PRIOR_FADES_FROM)
        scores = _SHARPNESS * self._identifier.scores([text])[0] + weight * self._prior
        shares = 100 * np.exp(scores - np.logaddexp.reduce(scores))
        chances, characters = dict.fromkeys(tags, 0.0), Counter(text)
        columns = list({column for tag in tags for column in self._families[tag]})
        if refuse_others and any(map(str.isalpha, text)) and shares[columns].sum() < _LEAST_SHARE:
            raise LanguageError("The text seems to be in a language that is not offered; if not, name `source`.")
        for column in columns:
            if language := self._languages[column]:
                script = script_of(language, characters) if shares[column] > 1 else language.script
                is_traditional = script == "Hans" and _writable(text, "big5") > _writable(text, "gb2312")
                relatives = (tag for tag in tags if column in self._families[tag])
                if tag := find_tag(replace(language, script="Hant" if is_traditional else script), relatives):
                    chances[tag] += float(shares[column])
        ranked = sorted(chances, key=lambda tag: -chances[tag])
        # The identifier lacks most small languages. Text that is clearly none of the others may well be in one.
        unknown = [tag for tag in tags if not self._families[tag]]
        if len(unknown) == 1 and shares[self._families[ranked[0]]].sum() < 50:
            ranked = list(dict.fromkeys(unknown + ranked))
        return [Detection(language=client_codes(tag)[0], confidence=round(chances[tag], 1)) for tag in ranked]

    def sources(self, texts: Sequence[str], sources: Sequence[str], target: str | None) -> list[Detection]:
        """Each text's language. A short text takes that of all the texts together, unless that is the target."""
        code = target and client_codes(target)[0]

        @cache
        def judge(text: str, refuse_others: bool = all(self._families[tag] for tag in sources)) -> Detection:
            best, *rest = self.rank(text, list(dict.fromkeys([*sources, *filter(None, [target])])), refuse_others)
            # Text in the target language comes back as it is, which a mere guess must not bring about.
            doubted = rest and best.confidence < min(_SURE, _LEAST_ODDS * (1 + rest[0].confidence))
            return rest[0] if doubted and best.language == code else best

        shortest = 0 if judge(whole := " ".join(texts), False).language == code else _SHORTEST_JUDGED_ALONE
        return [judge(text if len(texts) > 1 and len(text) > shortest else whole) for text in texts]


def _writable(text: str, encoding: str) -> int:
    return len(text.encode(encoding, "ignore"))
