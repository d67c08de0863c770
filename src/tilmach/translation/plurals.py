"""Translating plural forms with sample numbers, and giving an ICU message the target's branches."""

import re
from collections.abc import Callable, Iterator

from rapidfuzz.distance import Levenshtein

from tilmach.formats.document import Unit
from tilmach.text.languages import Language
from tilmach.text.placeholders import KeptSpan, Kind, find_spans
from tilmach.text.plurals import CATEGORIES, Count, plural_forms, source_of_form, with_samples, without_samples
from tilmach.translation.faults import Flag
from tilmach.translation.results import Plan, Translation
from tilmach.translation.variables import has_same_placeholders

_HEAD = re.compile(r"\{\s*([\w.-]+)\s*,\s*(plural|select|selectordinal)\s*,")
_BRANCH = re.compile(r"\}?\s*(offset\s*:\s*\d+\s*)?(=?[\w.-]+)\s*\{")
_SAMPLE = re.compile("\ufdd0([\\d.]+)\ufdd0([^\ufdd0]+)\ufdd0")
"""Marks a sample number and its placeholder while a message is rebuilt. No text holds this noncharacter."""
_DEEPEST = 4
"""Each level multiplies the branches."""

Counted = tuple[str, list[Count]]


def counted(unit: Unit, text: str, target: Language) -> Counted:
    """The text to translate for a unit, with the sample numbers that go into it."""
    if unit.count or "plural" not in text or "\ufdd0" in text:
        return text, [unit.count] if unit.count else []
    try:
        marked = _rebuilt(text, iter(find_spans(text)), 0, target, 0)[0]
    except ValueError:  # It is not valid ICU, so its syntax is only kept.
        return text, []
    parts, counts = _SAMPLE.split(marked), []
    text = parts[0]
    for sample, placeholder, rest in zip(parts[1::3], parts[2::3], parts[3::3], strict=True):
        counts.append(Count(placeholder, sample, text.count(placeholder)))
        text += placeholder + rest
    return text, counts


def with_sample_numbers(
    translate: Callable[[dict[int, str]], Plan[dict[int, Translation]]], texts: dict[int, Counted]
) -> Plan[dict[int, Translation]]:
    """Where a number does not come back as it went in, translate again with its placeholder."""
    done = yield from translate({index: with_samples(*each) for index, each in texts.items()})
    again: dict[int, Counted] = {}
    for index, (text, counts) in texts.items():
        if counts:
            restored = [(without_samples(each.text, counts), each) for each in done[index].candidates]
            sound = [
                each._replace(text=new)
                for (new, lost), each in restored
                if not lost and has_same_placeholders(new, text)
            ]
            if sound:
                done[index] = done[index]._replace(candidates=sound)
            else:
                lost = restored[0][0][1] or counts
                again[index] = text, [count for count in counts if count not in lost]
    for index, translation in (yield from with_sample_numbers(translate, again)).items() if again else ():
        # "One" is often written as a word. The placeholder is then sound only if it takes that word's place.
        may_disagree = any(count.sample != "1" and count not in again[index][1] for count in texts[index][1])
        earlier = without_samples(done[index].text, again[index][1])[0]
        changed = Levenshtein.distance(earlier.split(), translation.text.split(), weights=(2, 2, 1))
        may_disagree |= changed > len(texts[index][1]) - len(again[index][1])
        done[index] = translation.flagged(Flag.PLURAL) if may_disagree else translation
    return done


def _rebuilt(text: str, spans: Iterator[KeptSpan], start: int, target: Language, depth: int) -> tuple[str, str, int]:
    """Read up to the end of a branch or the text. Return that stretch rebuilt, the syntax after it, and its end."""
    parts: list[str] = []
    for first, last, kind in spans:
        if kind is Kind.BRANCH:
            return "".join([*parts, text[start:first]]), text[first:last], last
        if kind is Kind.BLOCK and (head := _HEAD.fullmatch(text, first, last)):
            parts.append(text[start:first])
            _, syntax, start = _rebuilt(text, spans, last, target, depth)
            branches: list[tuple[str, str, str]] = []
            while (branch := _BRANCH.fullmatch(syntax)) and depth < _DEEPEST:
                body, syntax, start = _rebuilt(text, spans, start, target, depth + 1)
                branches.append((branch[1] or "", branch[2], body))
            if "".join(syntax.split()) != "}}" or not branches:
                raise ValueError
            bodies = {name: body for _, name, body in branches}
            bodies = _in_forms(bodies, head[1], target) if head[2] == "plural" else bodies
            listed = " ".join(f"{name} {{{body}}}" for name, body in bodies.items())
            parts.append(f"{head[0]} {branches[0][0]}{listed}}}")
    return "".join([*parts, text[start:]]), "", len(text)


def _in_forms(bodies: dict[str, str], name: str, target: Language) -> dict[str, str]:
    if "other" not in bodies:
        raise ValueError
    plural, singular = bodies["other"], bodies.get("one") or bodies.get("=1") or bodies["other"]
    own = re.compile(rf"{_SAMPLE.pattern}|'#'|(?P<count>#|\{{\s*{re.escape(name)}\s*(?:,\s*number\s*)?\}})")
    placeholder = next((found[0] for found in own.finditer(plural + singular) if found["count"]), "#")
    forms = {key: body for key, body in bodies.items() if key not in CATEGORIES}  # such as =0
    for form in plural_forms(target):
        body, count = source_of_form(form, singular, plural, placeholder)
        found = next((found for found in own.finditer(body) if found["count"]), None)
        if count and found:
            body = f"{body[: found.start()]}\ufdd0{count.sample}\ufdd0{found[0]}\ufdd0{body[found.end() :]}"
        forms[form.name] = body
    return forms
