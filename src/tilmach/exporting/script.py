"""Translate lines on standard input into lines on standard output, or import `ExportedTranslator`."""

import argparse
import sys
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Self

sys.path.append(str(FOLDER := Path(__file__).resolve().parent))

from tilmach.base.errors import InputError, with_flags
from tilmach.translation.batching import pipe_batches
from tilmach.translation.destination import send_lines
from tilmach.translation.exported import CTranslate2Translator, ExportedModel
from tilmach.translation.glossary import Terms


class ExportedTranslator(CTranslate2Translator):
    """The model in this folder, with its guards. `hardware` is `device` and `precision`."""

    def __init__(self, source: str | None = None, target: str | None = None, **hardware: str) -> None:
        super().__init__(ExportedModel(FOLDER, **hardware), source, target)

    def with_glossary(self, glossary: Terms, encoding: str = "utf-8") -> Self:
        if not isinstance(glossary, Mapping):
            raise InputError("Give the glossary as a dictionary; reading its file needs the whole of Tilmach.")
        return super().with_glossary(glossary)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    options = [
        add("--from", dest="source", metavar="TAG", help="Needed if the model has several directions."),
        add("--to", dest="target", metavar="TAG"),
        add("--protect", action="append", default=[], metavar="REGEX", help="Keep whatever this matches as it is."),
        add("--beam", type=int, help="1 is greedy. Default: the run's."),
        add("--encoding", default="utf-8", help="Of the input."),
        add("--device", default="cpu", help="cpu, cuda or cuda:N."),
        add("--precision", default="auto", help="float32 is the most exact, and int8 the fastest."),
        add("--strict", action="store_true", help="Exit with 3 if any line is flagged."),
    ]
    given, flagged = parser.parse_args(), []

    def translated(translator: ExportedTranslator) -> Iterator[list[str]]:
        for units in pipe_batches(None, given.encoding):
            found = translator.translate_detailed(units, beam=given.beam)
            for unit, each in zip(units, found, strict=True):
                if meanings := "; ".join(flag.meaning for flag in sorted(each.flags)):
                    flagged.append(unit.line)
                    print(f"Check line {unit.line}: {meanings}.", file=sys.stderr)
            yield [each.text for each in found]

    try:
        translator = ExportedTranslator(given.source, given.target, device=given.device, precision=given.precision)
        send_lines(translated(translator.protecting(given.protect)), None)
    except InputError as error:
        print(with_flags(str(error), {option.dest: option.option_strings for option in options}), file=sys.stderr)
        return 2
    return 3 if given.strict and flagged else 0


if __name__ == "__main__":
    sys.exit(main())
