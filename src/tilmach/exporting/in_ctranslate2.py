"""An export in CTranslate2's format: its converter, with our vocabularies, and its runtime."""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import ctranslate2
import torch
from ctranslate2.converters import Converter
from ctranslate2.converters import transformers as loaders
from torch import Tensor

from tilmach.exporting.check import HIDDEN, Ids
from tilmach.exporting.in_transformers import load_network
from tilmach.exporting.stock_tokenizer import StockTokenizer
from tilmach.exporting.tuned_run import TunedRun
from tilmach.tokenizer.direction import Direction
from tilmach.tokenizer.subwords import SPACE, SentencePieces

# Marian's own loader drops the last row, taking it for a pad row of zeros. Added rows come after that row, and
# `full` trains it. BART's loader gives the same network with the row kept.
_LOADERS = {
    "bart": "BartLoader", "marian": "BartLoader", "mbart": "MBartLoader", "m2m_100": "M2M100Loader",
    "t5": "T5Loader", "mt5": "MT5Loader",
}  # fmt: skip


class Framing(NamedTuple):
    """One direction's tokens, which CTranslate2 leaves to its caller."""

    head: list[str]
    tail: list[str]
    target_prefix: list[str]


def framing(run: TunedRun, direction: Direction) -> Framing:
    head, tail = ([run.source_tokens[row] for row in rows] for rows in direction.source_frame)
    return Framing(head, tail, [run.target_tokens[row] for row in _given_prefix(run, direction)])


def forced_tokens(run: TunedRun) -> list[str]:
    """The tokens of all target prefixes. They keep their scores, so the caller suppresses them."""
    return [run.target_tokens[row] for row in _forced_rows(run)]


def _starts_from_code(run: TunedRun) -> bool:
    return run.tokenizer.layout.target.startswith("T ")


def _given_prefix(run: TunedRun, direction: Direction) -> tuple[int, ...]:
    return direction.prefix if _starts_from_code(run) else direction.prefix[1:]


def _forced_rows(run: TunedRun) -> list[int]:
    return sorted({row for direction in run.directions for row in _given_prefix(run, direction)})


def _hidden_rows(run: TunedRun) -> list[int]:
    return sorted(set(run.never_written).difference(_forced_rows(run)))


class StockConverter(Converter):  # type: ignore[misc]
    """The library's loaders read the weights. They only guess at vocabularies and start tokens, so we set those."""

    def __init__(self, checkpoint: Path, run: TunedRun) -> None:
        self._checkpoint, self._run = checkpoint, run

    @torch.no_grad()
    def _load(self) -> Any:
        run, network = self._run, load_network(self._checkpoint)
        spec = getattr(loaders, _LOADERS[run.base.config["model_type"]])().get_model_spec(network)
        # The format has no generation settings, so the output layer itself rules these tokens out.
        bias = run.model.logits_bias
        bias = torch.zeros(run.model.spec.output_size) if bias is None else bias.clone()
        bias[_hidden_rows(run)] += HIDDEN
        spec.decoder.projection.bias = bias
        spec.register_source_vocabulary(run.source_tokens)
        spec.register_target_vocabulary(run.target_tokens)
        start = run.target_tokens[run.directions[0].prefix[0]]
        spec.config.decoder_start_token = None if _starts_from_code(run) else start
        spec.config.layer_norm_epsilon = run.model.spec.norm_epsilon
        return spec


class InCTranslate2:
    name = "CTranslate2"
    _cut: Callable[[str], list[str]]
    _join: Callable[[list[str]], str]

    def __init__(self, folder: Path, stock: StockTokenizer) -> None:
        from sentencepiece import SentencePieceProcessor
        from tokenizers import Tokenizer

        self._run = run = stock.run
        self._translator = ctranslate2.Translator(str(folder), intra_threads=torch.get_num_threads())
        self.hidden: Sequence[int] = _hidden_rows(run)
        if isinstance(run.tokenizer.source.subwords, SentencePieces):
            source, target = (SentencePieceProcessor(model_file=str(folder / name)) for name in stock.subword_files)
            self._cut = lambda text: source.encode(text, out_type=str)
            self._join = lambda tokens: target.decode_pieces(tokens).replace(SPACE, " ")
        else:
            bytes_ = Tokenizer.from_file(str(folder / "tokenizer.json"))
            self._cut = lambda text: bytes_.encode(text, add_special_tokens=False).tokens
            self._join = bytes_.decoder.decode
        self._source_rows, self._target_rows = (
            {token: row for row, token in enumerate(tokens)} for tokens in (run.source_tokens, run.target_tokens)
        )

    def encode(self, direction: Direction, texts: Sequence[str]) -> Ids:
        (head, tail, _), rows = framing(self._run, direction), self._source_rows
        return [[rows.get(token, rows["<unk>"]) for token in (*head, *self._cut(text), *tail)] for text in texts]

    def decode(self, token_lists: Ids) -> list[str]:
        return [self._join([self._run.target_tokens[row] for row in rows]) for rows in token_lists]

    def greedy(self, direction: Direction, sources: Ids, steps: int) -> Ids:
        prefix = framing(self._run, direction).target_prefix
        results = self._translator.translate_batch(
            [[self._run.source_tokens[row] for row in source] for source in sources],
            target_prefix=[prefix] * len(sources),
            suppress_sequences=[[token] for token in forced_tokens(self._run)],
            beam_size=1,
            min_decoding_length=0,
            max_decoding_length=steps,
            return_end_token=True,
        )
        return [[self._target_rows[t] for t in result.hypotheses[0] if t not in prefix] for result in results]

    def log_probabilities(self, direction: Direction, source: list[int], written: list[int]) -> Tensor:
        run = self._run
        # It adds the end token itself.
        target = [*framing(run, direction).target_prefix, *(run.target_tokens[row] for row in written[:-1])]
        [result] = self._translator.score_batch([[run.source_tokens[row] for row in source]], [target])
        return torch.tensor(result.log_probs[-len(written) :])
