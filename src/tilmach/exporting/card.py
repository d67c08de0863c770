"""The model card: what the model learned from, how it scored, its licence, and how to call it."""

from pathlib import Path

from huggingface_hub import ModelCardData

from tilmach.base.wording import count_of
from tilmach.checkpoints.checkpoint import TEACHER
from tilmach.checkpoints.run_folder import SCRATCH
from tilmach.exporting.stock_tokenizer import StockTokenizer
from tilmach.exporting.tuned_run import TunedRun
from tilmach.exporting.usage import for_transformers, function_name
from tilmach.report.tables import Table, escape_markdown
from tilmach.tokenizer.direction import Direction
from tilmach.training.summary import TrainSummary

_GUARDS = """\
The scores were measured in Tilmach, which does these things around the model. Here they are up to you.

- **Sentence splitting.** The model learned from single sentences, and may drop parts of a paragraph. Its limit
  is {limit:,} tokens, and Tilmach splits anything over 200.
- **Placeholders.** Tilmach shows format strings, markup, addresses, emoji and unknown or rare characters to the
  model as `X1`, `X2` and so on, and puts them back afterwards. The model was trained on that form.
- **Spelling.** Text is normalised to NFC, and curly quotes and dashes that the vocabulary lacks become plain ones.
  Text that spells a special token, such as `</s>`, stays text.
- **Second tries.** An empty, looping, cut or far too short translation is searched again."""
_NORMALISED = {
    "lowercase": "\n- **Case.** The model was trained on lower-case text, so lower-case its input.",
    "normalize_punctuation": "\n- **Punctuation.** The model was trained on plain quotes, dashes and ellipses only.",
}
_TRIMMED = """
- **Copying.** The output vocabulary was trimmed to {kept:,} tokens. Tilmach adds each sentence's own tokens to
  those; here a name must be spelt from the kept ones."""
_SCRIPT = """\
It needs Python 3.11 or later, and no PyTorch. In this folder:

```sh
pip install -r requirements.txt
python translate.py{options} < input.txt > output.txt
```

```python
from translate import ExportedTranslator

translator = ExportedTranslator({tags})
translate = translator.translate  # takes a list of texts, and returns one
```

Both split sentences, protect placeholders and markup, use the run's glossary, and retry faulty translations, with
Tilmach's own code in `tilmach_guards`. What stays faulty is flagged on standard error, or by `translate_detailed`."""
_ARGOS = """\
Install the package with `argostranslate.package.install_from_path(file)`. LibreTranslate offers it once restarted.
Argos splits sentences by its own rules, and turns underscores into spaces."""


def model_card(stock: StockTokenizer, format: str, quantization: str) -> str:
    run = stock.run
    base, scratch = run.base, run.manifest.base.name == SCRATCH
    licence, origin = base.licence, "teacher" if TEACHER in base.config else None if scratch else "base model"
    metadata = ModelCardData(
        language=list(dict.fromkeys(side.code for one in run.directions for side in (one.source, one.target))),
        license=licence,
        base_model=base.name if base.revision else None,
        library_name="transformers" if format == "hf" else "ctranslate2",
        pipeline_tag="translation",
        tags=["tilmach"],
    )
    guards = _GUARDS.format(limit=run.directions[0].max_tokens)
    guards += "".join(note for name, note in _NORMALISED.items() if getattr(run.directions[0].alphabet(), name))
    guards = ("" if format == "ctranslate2" else guards) + (_TRIMMED.format(kept=len(run.kept)) if run.kept else "")
    sections = [
        f"---\n{metadata.to_yaml()}\n---",
        f"# {', '.join(map(_name, run.directions))}",
        _origin(run, scratch) + (f" Its weights are stored in {quantization}." if format != "hf" else ""),
        "## Use",
        _usage(stock, format),
        *(_results(run, run.summary) if run.summary else ["The run was not finished, so it has no scores."]),
        "## Licence",
        _terms(licence, origin) + " The terms of the training data may apply too.",
        *(["## What is not included", guards.strip()] if guards else []),
    ]
    return "\n\n".join(sections) + "\n"


def _usage(stock: StockTokenizer, format: str) -> str:
    run = stock.run
    if format == "hf":
        calls = "\n".join(f"- `{function_name(run, one)}(sentences)`: {_name(one)}" for one in run.directions)
        return f"```python\n{for_transformers(stock)}\n```\n\nGive a list of single sentences to:\n\n{calls}"
    source, target = run.directions[0].source.tag, run.directions[0].target.tag
    options, tags = (f" --from {source} --to {target}", f'"{source}", "{target}"') if run.directions[1:] else ("", "")
    return _ARGOS if format == "argos" else _SCRIPT.format(options=options, tags=tags)


def _name(direction: Direction) -> str:
    source, target = direction.source, direction.target
    return escape_markdown(f"{source.name} ({source.tag}) to {target.name} ({target.tag})")


def _origin(run: TunedRun, scratch: bool) -> str:
    base, tool = run.base, f"Tilmach {escape_markdown(run.manifest.versions.get('tilmach', ''))}"
    if scratch and TEACHER in base.config:
        return f"A translation model distilled from {escape_markdown(base.config[TEACHER])} with {tool}."
    if scratch:
        return f"A translation model trained from scratch with {tool}."
    # The rest of a folder's path is nobody else's business.
    name = escape_markdown(f"{base.name} at commit {base.revision}" if base.revision else Path(base.name).name)
    if not run.folder.is_tuned:
        return f"This is {name}, untuned: no model that {tool} tuned from it did better on the dev set."
    added = "".join(f" {escape_markdown(note)}" for note in run.tokenizer.extension.notes())
    return f"A translation model tuned from {name} with {tool}, by the method `{run.manifest.method}`.{added}"


def _results(run: TunedRun, summary: TrainSummary) -> list[str]:
    data, scores, signatures = [], [], set()
    for one, fingerprint in zip(summary.directions, run.manifest.data_fingerprints, strict=False):
        report = one.data
        synthetic = one.synthetic["kept"] if one.synthetic else 0
        counts = report["read"], sum(report["dropped"].values()), report["kept"], synthetic, one.test_pairs
        data.append((one.name, *counts, fingerprint))
        for arm, row in ((summary.start, one.scores.untuned), ("tuned", one.scores.tuned)):
            scores.append((one.name, arm, row.bleu, row.chrf, row.ter))
        signatures |= {"- " + escape_markdown(f"{metric}: {text}") for metric, text in one.signatures.items()}
    header = ["Direction", "Pairs read", "Dropped", "Trained on", "Synthetic, besides", "Test pairs", "Fingerprint"]
    return [
        "## Data",
        Table("", header, data).to_markdown(),
        f"Training took {count_of(summary.steps, 'update')} ({summary.epochs:.1f} epochs). "
        f"These are the weights after {summary.best_step:,}, which did best on the dev set.",
        "## Scores",
        f"On the test set, in Tilmach, with a beam of {summary.beam}, in {escape_markdown(summary.precision)}.",
        *summary.notes,
        Table("", ["Direction", "Model", "BLEU", "chrF++", "TER"], scores).to_markdown(),
        "\n".join(sorted(signatures)),
    ]


def _terms(licence: str | None, origin: str | None) -> str:
    if not origin:
        return "There is no base model, so no model's licence applies."
    if licence is None:
        return f"No licence was found for the {origin}; check its own page before you ship this one."
    limit = " It is for **non-commercial use only**." if "-nc" in licence.lower() else ""
    return f"The {origin}'s licence is {escape_markdown(licence)}, and it applies to this model too.{limit}"
