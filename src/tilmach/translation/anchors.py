"""Pairs of tags, and signs such as `¥` or `®`: protected text that must stay with certain words.

The model first places their stand-ins itself. Each phrase is also translated alone, to see whether it was right.
If not, the sentence is translated without them, and they are put around the words most like that phrase.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import count
from typing import NamedTuple

from tilmach.text.placeholders import KeptSpan, Kind, find_spans, masked, spliced
from tilmach.text.tags import tag_pairs
from tilmach.translation.faults import Flag, final_punctuation
from tilmach.translation.layout import Layout, Sentence, between_stand_ins
from tilmach.translation.phrases import Match, Phrase, Range, words_of
from tilmach.translation.protection import IN_SPACED_WORD, keeps_placeholders
from tilmach.translation.results import Candidate, Plan, Stage, Translation, translate_layouts
from tilmach.translation.spans import has_dangling_sign, is_sign

_NOT_BLANK = re.compile(r"[^\s.,;:!?]")
_LEAST_LIKENESS = 0.25
"""Below this, a place is a mere guess."""
_CLEAR_LIKENESS, _CLEAR_LEAD = 0.8, 0.2
"""How like the phrase other words must be, and how much more so than the model's own choice, to overrule it."""


def keeping_anchors(stage: Stage, script: str, sentences: Sequence[Sentence]) -> Plan[list[Translation]]:
    anchored = {i: each for i, sentence in enumerate(sentences) if sentence.spans and (each := _Anchored.of(sentence))}
    layouts: list[Layout] = [[anchored[i].numbered if i in anchored else each] for i, each in enumerate(sentences)]
    layouts += [each.plain.quoting(*anchor.words) for each in anchored.values() for anchor in each.anchors]
    found = yield from translate_layouts(layouts, stage, script)
    translations, alone = found[: len(sentences)], iter(found[len(sentences) :])

    phrases = {
        index: [Phrase(each.plain.source, anchor.words, next(alone).text) for anchor in each.anchors]
        for index, each in anchored.items()
    }
    doubted: dict[int, Translation] = {}
    for index, each in anchored.items():
        own = translations[index]
        sound = [candidate for candidate in own.candidates if each.is_well_placed(candidate.text, phrases[index])]
        if own.flags or not sound:
            doubted[index] = own
        translations[index] = own._replace(candidates=sound or own.candidates).changed(each.unnumbered)

    layouts = [layout for index in doubted for layout in anchored[index].second_try()]
    again = iter((yield from translate_layouts(layouts, stage, script)))
    unplaced: list[int] = []
    for index, own in doubted.items():
        each, bare = anchored[index], next(again)
        for phrase in phrases[index]:
            phrase.add_missing(bare.text, next(again).text)
        placed = [(done, score) for text, score in bare.candidates if (done := each.placed(text, phrases[index]))]
        is_sure = bool(placed) and placed[0][0].likeness >= _LEAST_LIKENESS
        is_usable = Flag.PLACEHOLDERS not in own.flags and each.has_words(own.text)
        if placed and not (is_usable and (bare.flags - own.flags or not is_sure)):
            translation = Translation([Candidate(done.text, score) for done, score in placed], bare.flags)
            translations[index] = translation if is_sure else translation.flagged(Flag.TAGS)
        elif not each.has_words(own.text):
            unplaced.append(index)

    pieced = yield from translate_layouts([between_stand_ins(sentences[index]) for index in unplaced], stage, script)
    for index, translation in zip(unplaced, pieced, strict=True):
        translations[index] = translation.flagged(Flag.PLACEHOLDERS)
    for index, each in anchored.items():
        if each.dangles(translations[index].text):
            translations[index] = translations[index].flagged(Flag.TAGS)
    return translations


def has_emptied_pair(source: str, translation: str) -> bool:
    """Whether a pair of tags lost all its words, as one that spans sentences still can."""

    def empty_pairs(text: str) -> int:
        pairs = tag_pairs(text, find_spans(text))
        return sum(not _NOT_BLANK.search(text, opener.end, closer.start) for opener, closer in pairs)

    return (count := empty_pairs(translation)) > 0 and count > empty_pairs(source)


class _Anchor(NamedTuple):
    """A pair of tags, or a sign, which has only one of the two."""

    opening: KeptSpan | None
    closing: KeptSpan | None
    inner: Range
    """What it encloses or stands beside, in the sentence without anchors."""
    words: Range
    """The same, widened to whole words."""
    gap: str = ""
    """The space between a sign and its word."""

    @property
    def is_pair(self) -> bool:
        return bool(self.opening and self.closing)

    @property
    def tears_word(self) -> bool:
        return self.words[0] < self.inner[0] or self.inner[1] < self.words[1]

    @property
    def first(self) -> KeptSpan:
        return next(filter(None, (self.opening, self.closing)))


class _Placed(NamedTuple):
    text: str
    likeness: float
    """Of the words of the anchor that fits worst."""


@dataclass
class _Anchored:
    sentence: Sentence
    anchors: list[_Anchor]
    """Outer pairs come before inner ones."""
    plain: Sentence
    """The sentence without them."""
    numbered: Sentence
    """The sentence with a name of its own for each, by which to find it in a translation."""
    names: dict[KeptSpan, str]

    @classmethod
    def of(cls, sentence: Sentence) -> "_Anchored | None":
        text = sentence.source
        pairs, signs = _pairs_and_signs(sentence)
        if not (pairs or signs):
            return None
        stem = next(stem for number in count() if (stem := f"anchor{number}-") not in text)
        names = {sign: f"{{{stem}{number}}}" for number, sign in enumerate(signs)}
        for number, (opener, closer) in enumerate(pairs):
            names |= {opener: f"<{stem}{number}>", closer: f"</{stem}{number}>"}
        plain, places = _replaced(sentence, {span: _filler(text, span) for span in names})
        words = words_of(plain.source, plain.protected)
        anchors = [_pair_anchor(plain.source, words, pair, places) for pair in pairs]
        anchors += [_sign_anchor(plain.source, words, sign, places[sign]) for sign in signs]
        return cls(sentence, anchors, plain, _replaced(sentence, names)[0], names)

    def second_try(self) -> list[Layout]:
        """The sentence without anchors, and then with a stand-in for each anchor's words in turn."""
        gapped = (self.plain.edited(*anchor.words, "{}", Kind.VALUE) for anchor in self.anchors)
        return [sentence.laid_out() for sentence in (self.plain, *gapped)]

    def unnumbered(self, translation: str) -> str:
        for span, name in self.names.items():
            translation = translation.replace(name, self._text(span))
        return translation

    def dangles(self, translation: str) -> bool:
        """The search cannot see this, since it knows the anchors only by their names."""
        return has_dangling_sign(self.sentence.source, self.sentence.spans, self.unnumbered(translation))

    def has_words(self, translation: str) -> bool:
        """Whether every pair in a translation of `numbered` has words, and begins with no scrap of another."""
        bare, places = self._without_names(translation)
        for opening, closing, (start, _), *_ in self.anchors:
            if opening and closing:
                inner = bare[places[opening] : places[closing]].strip()
                if not words_of(inner, self.plain.protected) or (
                    inner[0] in "-,.:;" and inner[0] != self.plain.source[start]
                ):
                    return False
        return True

    def is_well_placed(self, translation: str, phrases: Sequence[Phrase]) -> bool:
        if not self.has_words(translation) or self.dangles(translation) or any(a.tears_word for a in self.anchors):
            return False
        bare, places = self._without_names(translation)
        words = words_of(bare, self.plain.protected)
        for anchor, phrase in zip(self.anchors, phrases, strict=True):
            opening, closing, _, (first, last), gap = anchor
            if opening and closing:
                start, end = places[opening], places[closing]
            elif gap and not self.plain.source[first:last][:1].isdigit():
                continue  # A sign between words is a word itself, and goes where the grammar wants it.
            else:
                start, end = _neighbours(words, places[anchor.first])[bool(opening)]
            if not (best := max(phrase.matches(bare, words), default=None)):
                return False
            if best.likeness - phrase.likeness(bare[start:end]) > _CLEAR_LEAD and best.likeness >= _CLEAR_LIKENESS:
                return False
        return True

    def placed(self, translation: str, phrases: Sequence[Phrase]) -> _Placed | None:
        """Put the anchors into a translation of `plain`. None if it has no room for them."""
        words = words_of(translation, self.plain.protected)
        options = [sorted(phrase.matches(translation, words), reverse=True) for phrase in phrases]
        if not all(options):
            return None
        chosen: dict[_Anchor, Match] = {}
        depths = [sum(_encloses(other, anchor) for other in self.anchors) for anchor in self.anchors]
        for index in sorted(range(len(options)), key=lambda i: (depths[i], -options[i][0].merit)):
            anchor = self.anchors[index]
            matches = (self._fitted(anchor, translation, match) for match in options[index])
            if not (match := next((m for m in matches if self._is_free(anchor, m, chosen, translation)), None)):
                return None
            chosen[anchor] = match
        text = self._inserted(translation, chosen)
        if not keeps_placeholders(self.sentence.source, text):
            return None
        return _Placed(text, min(match.likeness for match in chosen.values()))

    def _fitted(self, anchor: _Anchor, translation: str, match: Match) -> Match:
        """Move a match's edges as the pair's own are placed: inside a word, or around its punctuation."""
        if not anchor.is_pair:
            return match
        source, (start, end), (first, last) = self.plain.source, anchor.inner, anchor.words
        old, new = source[first:last], translation[match.start : match.end]
        new_start = match.start + _same_cut(old, start - first, new) if first < start else match.start
        new_end = match.start + _same_cut(old, end - first, new) if end < last else match.end
        if start < first and (lead := final_punctuation(translation[: match.start]).strip()):
            new_start = translation.rindex(lead[-(first - start) :], 0, match.start)
        if last < end and (trail := final_punctuation(translation[match.end :][::-1]).strip()[::-1]):
            new_end = translation.index(trail := trail[: end - last], match.end) + len(trail)
        return match._replace(start=new_start, end=new_end)

    def _is_free(self, anchor: _Anchor, match: Match, chosen: dict[_Anchor, Match], translation: str) -> bool:
        if not anchor.is_pair:
            rivals = (m for a, m in chosen.items() if not a.is_pair and a.words != anchor.words)
            return all(match[2:] != other[2:] for other in rivals)
        for other, (_, _, start, end) in chosen.items():
            is_inside, is_apart = start <= match.start and match.end <= end, match.end <= start or end <= match.start
            if other.is_pair and not (is_inside if _encloses(other, anchor) else is_apart):
                return False
        # Tags that are no anchors keep their side of this pair, or the markup would no longer nest.
        old, new = self.plain.source[slice(*anchor.inner)], translation[match.start : match.end]
        others = (self.plain.source[start:end] for start, end, kind in self.plain.spans if kind is Kind.TAG)
        return bool(new.strip()) and all(old.count(tag) == new.count(tag) for tag in others)

    def _inserted(self, translation: str, chosen: dict[_Anchor, Match]) -> str:
        insertions: list[tuple[int, bool, int, int, str]] = []
        for (opening, closing, _, _, gap), (_, _, start, end) in chosen.items():
            insertions += [(start, True, *opening[:2], self._text(opening) + gap)] if opening else []
            insertions += [(end, False, *closing[:2], gap + self._text(closing))] if closing else []
        parts, position, previous_end = [], 0, -1
        for at, _, start, end, text in sorted(insertions):
            between = translation[position:at]
            parts += ["" if start == previous_end and between.isspace() else between, text]
            position, previous_end = at, end
        return "".join([*parts, translation[position:]])

    def _without_names(self, translation: str) -> tuple[str, dict[KeptSpan, int]]:
        """Return a translation of `numbered` with spaces for the anchors, and where each one is."""
        places = {span: translation.index(name) for span, name in self.names.items()}
        spans = sorted(KeptSpan(at, at + len(self.names[span]), span.kind) for span, at in places.items())
        return masked(translation, spans, " "), places

    def _text(self, span: KeptSpan) -> str:
        return self.sentence.source[span.start : span.end]


def _pairs_and_signs(sentence: Sentence) -> tuple[list[tuple[KeptSpan, KeptSpan]], list[KeptSpan]]:
    text, group_of = sentence.source, {span: held for held in sentence.held for span in held.spans}
    pairs, signs = [], []
    for opener, closer in tag_pairs(text, sentence.spans):
        if (held := group_of[opener]) != group_of[closer]:
            pairs.append((opener, closer))
        elif (opener.start, closer.end) == held[:2] and IN_SPACED_WORD.match(text[held.start - 1 : held.start]):
            signs.append(KeptSpan(held.start, held.end, Kind.VALUE))  # a footnote's mark, or the ² of km²
    paired = {tag for pair in pairs for tag in pair}
    for held in sentence.held:
        if all(is_sign(text, span) for span in held.spans):
            signs.append(KeptSpan(held.start, held.end, Kind.VALUE))
        elif all(span in paired or is_sign(text, span) for span in held.spans):
            signs += [span for span in held.spans if span not in paired]
    return pairs, signs


def _filler(text: str, span: KeptSpan) -> str:
    """What takes an anchor's place: a space, if it alone kept two words apart, as in `<b>File</b><b>Open</b>`."""
    if span.kind is Kind.TAG:
        return " " if text[span.start - 1 : span.start] == ">" and text[span.end : span.end + 1].isupper() else ""
    return " " if text[span.start - 1 : span.start].isalnum() and text[span.end : span.end + 1].isalnum() else ""


def _replaced(sentence: Sentence, texts: dict[KeptSpan, str]) -> tuple[Sentence, dict[KeptSpan, int]]:
    """Return the sentence with other texts for some of its spans, and where those now begin."""
    edits, spans, places = [], [], {}
    position = shift = 0
    for span in sorted({*sentence.spans, *texts}, key=lambda span: (span.start, -span.end)):
        if span.start >= position:
            edits.append((span.start, span.end, text := texts.get(span, sentence.source[span.start : span.end])))
            places[span] = start = span.start + shift
            spans += [KeptSpan(start, start + len(text), span.kind)] if text.strip() or span not in texts else []
            position, shift = span.end, start + len(text) - span.end
    return replace(sentence, source=spliced(sentence.source, edits), spans=tuple(spans)), places


def _pair_anchor(
    text: str, words: Sequence[Range], pair: tuple[KeptSpan, KeptSpan], places: dict[KeptSpan, int]
) -> _Anchor:
    start, end = places[pair[0]], places[pair[1]]
    inner = text[start:end]
    start, end = end - len(inner.lstrip()), start + len(inner.rstrip())
    own = [word for word in words if word[0] < end and start < word[1]] or [(start, end)]
    return _Anchor(*pair, (start, end), (own[0][0], own[-1][1]))


def _sign_anchor(text: str, words: Sequence[Range], sign: KeptSpan, at: int) -> _Anchor:
    """A sign goes with the word that it touches, or else with a number beside it, or else with the next word."""
    before, after = _neighbours(words, at)

    def claim(word: Range, between: str) -> tuple[bool, bool, bool]:
        return word[0] < word[1], not between, between.isspace() and text[word[0] : word[1]][:1].isdigit()

    left, right = text[before[1] : at], text[at : after[0]]
    if claim(before, left) > claim(after, right):
        return _Anchor(None, sign, before, before, (" " if left else ""))
    return _Anchor(sign, None, after, after, (" " if right else ""))


def _neighbours(words: Sequence[Range], at: int) -> tuple[Range, Range]:
    """The words before and after an offset. One that is not there is empty."""
    place = sum(start < at for start, _ in words)
    return words[place - 1] if place else (at, at), words[place] if place < len(words) else (at, at)


def _encloses(outer: _Anchor, inner: _Anchor) -> bool:
    return bool(outer.opening and outer.closing and outer.opening.start < inner.first.start < outer.closing.start)


def _same_cut(old: str, at: int, new: str) -> int:
    """The offset in `new` that answers to `at` in `old`."""
    if new.lower().startswith(old[:at].lower()):
        return at
    return len(new) - len(old) + at if new.endswith(old[at:]) else round(len(new) * at / len(old))
