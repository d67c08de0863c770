"""What went into a result: the data and its cleaning, added letters, the base model and the settings."""

import json
import unicodedata
from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from huggingface_hub import try_to_load_from_cache

from tilmach.base.errors import ModelError
from tilmach.base.wording import count_of
from tilmach.checkpoints.checkpoint import open_checkpoint
from tilmach.checkpoints.run_folder import SCRATCH
from tilmach.corpus.ledger import SKIPPED, by_real_reason, real_reason
from tilmach.hub.licences import NLLB_WARNING
from tilmach.metrics.names import TITLES
from tilmach.report.page import Block, Notice
from tilmach.report.tables import Cell, NumberCell, Table, TextCell
from tilmach.text.languages import Languages
from tilmach.tokenizer.extension import Extension
from tilmach.training.recipe import Recipe

_EXAMPLES_PER_REASON, _LONGEST_EXAMPLE = 3, 300
_MOST_LETTERS = 200
_REASONS = {
    SKIPPED: "The row gave no pair of sentences.",
    "further plural form": "The target language has more plural forms than the source has texts.",
    "fuzzy": "The translation is marked as a draft.",
    "overlap with dev": "A side is also in the dev set, which must stay unseen.",
    "overlap with test": "A side is also in the test set, which must stay unseen.",
    "empty side": "One side has no words.",
    "too long": "A side is too long to learn from.",
    "copy": "The target repeats the source.",
    "swapped sides": "Each side is in the other's language.",
    "wrong script": "A side is not in its language's script.",
    "wrong language": "A side seems to be in another language.",
    "repetition": "Words repeat on one side only.",
    "length ratio": "One side is far longer than is usual beside the other.",
    "placeholders differ": "A placeholder or tag is on one side only.",
    "numbers differ": "The sides have different numbers.",
    "duplicate": "The same pair came earlier.",
    "different meaning": "The sides seem to say different things.",
}


def cleaning(data: Mapping[str, Any], dropped_file: Path | None, languages: Languages) -> list[Block]:
    """From the account that `data` holds, with examples out of `dropped_file` if it is there."""
    if not data:
        return []
    dropped, read = by_real_reason(data["dropped"], data.get("skipped", {})), data["read"]
    held = "".join(f", {count:,} were held out as the {name} set" for name, count in data.get("held_out", {}).items())
    held += f", {data['unused']:,} were left out of the subset" if data.get("unused") else ""
    kept = f"{data['kept']:,} were kept for training" if "kept" in data else "the others were kept"
    blocks: list[Block] = [f"Of {read:,} rows read, {sum(dropped.values()):,} were removed{held} and {kept}."]
    blocks += map(Notice, data.get("warnings", ()))
    if dropped:
        rows: list[list[Cell]] = [
            [reason, count, NumberCell(count / read, "{:.2%}"), _REASONS.get(reason, "")]
            for reason, count in dropped.items()
        ]
        blocks.append(Table("Removed rows", ["Reason", "Rows", "Share", "Meaning"], rows))
    if dropped_file and dropped_file.is_file() and (examples := list(_examples(dropped_file, dropped, languages))):
        header, note = ["Reason", "Place", "Source", "Target"], f"{dropped_file.name} lists every removed row in full."
        blocks.append(Table("Examples of removed rows", header, examples, note, folded=True))
    for side, counts in data.get("unknown_characters", {}).items():
        if counts:
            blocks.append(_letters(f"Characters of the {side} that the model has no token for", counts, {}))
    return blocks


def _examples(file: Path, counts: Mapping[str, int], languages: Languages) -> Iterator[list[Cell]]:
    wanted = +Counter({reason: min(count, _EXAMPLES_PER_REASON) for reason, count in counts.items()})
    # A file that was edited since gives examples as far as it can be read.
    with file.open(encoding="utf-8") as lines, suppress(ValueError, KeyError, TypeError):
        while wanted.total() and (line := lines.readline()):
            row = json.loads(line)
            # Release 0.2.0 counted the rows that were skipped on reading as one.
            reason = row["reason"] if row["reason"] in counts else real_reason(row["reason"], row["detail"])
            if wanted[reason]:
                wanted[reason] -= 1
                texts = (row["source"] or "", row["target"] or "")
                shown = (text[:_LONGEST_EXAMPLE] + "…" * (len(text) > _LONGEST_EXAMPLE) for text in texts)
                yield [
                    ": ".join(filter(None, (row["reason"], row["detail"]))).removeprefix(f"{SKIPPED}: "),
                    f"{Path(name).name if Path(name := row['file']).is_absolute() else name}, line {row['line']:,}",
                    *map(TextCell, shown, (language.tag for language in languages)),
                ]


def additions(extension: Extension, accounts: Sequence[Mapping[str, Any]]) -> list[Block]:
    """`accounts` are those of the run's corpora."""
    places = {text: place for data in accounts[::-1] for text, place in data.get("added_characters", {}).items()}
    letters = {piece.text: piece.count for piece in extension.pieces if piece.kind != "subword"}
    subwords = [piece.text for piece in extension.pieces if piece.kind == "subword"]
    protected = {text: letters.pop(text) for text in sorted(extension.protected)}
    blocks: list[Block] = [*extension.codes_only().notes()]
    if checked := extension.round_trip:
        blocks.append(Notice(checked.note()) if checked.changed else checked.note())
    if letters:
        blocks.append(
            f"The base model would have lost or changed {count_of(len(letters), 'character')}, which training added"
            + (f", with {count_of(len(subwords), 'word piece')}." if subwords else ".")
            + " A count of 0 marks the other case of a letter, or a character that only placeholders have."
        )
        blocks.append(_letters("Added characters", letters, places))
    if protected:
        blocks.append(_letters("Characters that stay protected, as they are rare or can be copied", protected, places))
    return blocks


def _letters(title: str, counts: Mapping[str, int], places: Mapping[str, str]) -> Table:
    rows: list[list[Cell]] = [
        [
            f"◌{text}" if unicodedata.category(text[0])[0] == "M" else text,
            " ".join(f"U+{ord(character):04X}" for character in text),
            ", ".join(unicodedata.name(character, "no name").capitalize() for character in text),
            count,
            *([Path(places.get(text, "")).name] if places else []),
        ]
        for text, count in Counter(counts).most_common(_MOST_LETTERS)
    ]
    note = f"The commonest {len(rows)} of {len(counts):,}." if len(rows) < len(counts) else ""
    header = ["Character", "Code", "Unicode name", "Count", *(["First in"] if places else [])]
    return Table(title, header, rows, note, folded=len(rows) > 12)


def licence_notices(model: str, revision: str | None = None) -> list[str]:
    """A licence that limits use. The hub is never asked, so a model that is not on this disk goes by its name."""
    if model == SCRATCH:
        return []
    with suppress(ModelError, ValueError):
        config = Path(model, "config.json")
        if not config.is_file():
            config = Path(str(try_to_load_from_cache(model, config.name, revision=revision)))
        if config.is_file():
            return [warning] if (warning := open_checkpoint(config.parent).licence_warning) else []
    return [NLLB_WARNING] if "nllb" in Path(model).name.lower() else []


def settings(
    model: str, values: Mapping[str, Any], fingerprints: Mapping[str, str], signatures: Mapping[str, Mapping[str, str]]
) -> list[Block]:
    """`signatures` are by direction, then by metric."""
    rows: list[Sequence[Cell]] = []
    for name, value in _flattened(values):
        field = Recipe.model_fields.get(name)
        rows.append([name, value, ((field and field.description) or "").replace("`", "")])
    tables = [
        Table(
            "Metric signatures",
            ["Metric", "Signature"],
            [[f"{TITLES[metric]}, {name}", each[metric]] for name, each in signatures.items() for metric in each],
            "Quote these with any score that you publish.",
        ),
        Table(
            "Fingerprints",
            ["Of", "Fingerprint"],
            list(fingerprints.items()),
            "Two results with the same fingerprints come from the same data and weights.",
        ),
        Table("Settings", ["Setting", "Value", "Meaning"], rows, folded=True),
    ]
    licence = (
        f"The licence of {model} may also bind models tuned from it, so read the model's page before you share one."
    )
    return [*([licence] if model != SCRATCH else []), *(table for table in tables if table.rows)]


def _flattened(values: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, str]]:
    for name, value in values.items():
        if isinstance(value, Mapping):
            yield from _flattened(value, f"{prefix}{name}.")
        elif value is not None:
            yield prefix + name, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
