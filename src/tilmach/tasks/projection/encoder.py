"""A vector for each token of a text of any length, from the middle of a multilingual encoder."""

from collections.abc import Iterator, Sequence
from itertools import pairwise

import numpy as np
import regex
import torch

from tilmach.base.errors import ModelError
from tilmach.hub.encoders import Encoder, use_kernels
from tilmach.tasks.networks.inputs import passes
from tilmach.tasks.networks.packed_network import hardware_for
from tilmach.tasks.projection.words import Floats, Ints, Tokens

# Upper layers go back to each language's own words, or blend a sentence into one vector.
_SHARE_OF_LAYERS = 0.6
_LABSE_WORDS, _LABSE_LAYERS = 501_153, 6
_LONGEST_WINDOW, _SHORTEST_WINDOW = 128, 16
_CPU_BATCH_TOKENS, _GPU_BATCH_TOKENS = 512, 16384
_SENTENCE_END = regex.compile(
    r'(?<=\w\w\w\W{0,3})\p{Sentence_Terminal}[\p{Pe}\p{Pf}"]{0,3}\s+(?=[^\p{Ll}\d])|[。！？\n]'
)
_CLAUSE_END = regex.compile(r"[,;:،]\s|[，；：、]")
_SPACE = regex.compile(r"\s+")
_SAMPLES = (
    "The old bridge was closed on Monday, and 300 children could not go to school. Why did Anna tell us so late?",
    "El viejo puente se cerró el lunes, y 300 niños no pudieron ir a la escuela. ¿Por qué nos lo dijo Ana tan tarde?",
    "Die Regierung hat 1998 ein neues Gesetz beschlossen, das kleinen Firmen im Norden des Landes helfen soll.",
    "Учёные из университета нашли в горах редкое растение, которое цветёт только раз в семь лет.",
    "Dün akşam arkadaşlarımla sinemaya gittik ama film çok uzundu ve hiç kimse beğenmedi.",
    "这座城市位于河流的东岸，是全国最重要的工业和贸易中心之一。",
    "أعلنت الشركة أنها ستفتح مصنعا جديدا في العام المقبل.",
    "हमारी टीम ने कल का मैच जीत लिया और सब लोग बहुत खुश थे।",
)


class TokenEncoder(Encoder):
    """Loads and runs the lower layers alone."""

    def __init__(self, name: str, device: str = "auto") -> None:
        super().__init__(name)
        config, tokenizer = self.config, self.tokenizer
        if not tokenizer.is_fast:
            raise ModelError(f"The tokenizer of {name} cannot say where its tokens are; name another encoder.")
        self._hardware = hardware_for(config, device, "auto")
        self._dtype = self._hardware.dtype if self._hardware.device.type == "cuda" else torch.float32
        is_labse = config.vocab_size == _LABSE_WORDS  # under whatever name its folder has
        depth = config.num_hidden_layers
        self._model = self._placed(min(_LABSE_LAYERS, depth) if is_labse else round(_SHARE_OF_LAYERS * depth))
        # What the tokenizer puts around a text, such as [CLS] and [SEP].
        framed = tokenizer("a", return_special_tokens_mask=True)
        inside = np.flatnonzero(np.array(framed["special_tokens_mask"]) == 0)
        self._opening, self._closing = framed["input_ids"][: inside[0]], framed["input_ids"][inside[-1] + 1 :]
        self._window = self.longest(_LONGEST_WINDOW + 2) - len(self._opening + self._closing)
        # An encoder's vectors share a large mean, which makes any two words look alike, so it is subtracted.
        self._centre = np.zeros(config.hidden_size, np.float32)
        self._centre = np.concatenate([tokens.vectors for tokens in self.encode(_SAMPLES)]).mean(0)

    def encode(self, texts: Sequence[str]) -> list[Tokens]:
        found = self.tokenizer(
            list(texts), add_special_tokens=False, return_offsets_mapping=True, split_special_tokens=True, verbose=False
        )
        encoded, windows = [], []
        for text, ids, pairs in zip(texts, found["input_ids"], found["offset_mapping"], strict=True):
            offsets = np.array(pairs, np.intp).reshape(-1, 2)
            vectors = np.empty((len(ids), len(self._centre)), np.float32)
            encoded.append(Tokens(offsets, vectors))
            windows += [(ids[a:b], vectors[a:b]) for a, b in pairwise(window_edges(text, offsets, self._window))]
        budget = _CPU_BATCH_TOKENS if self._hardware.device.type == "cpu" else _GPU_BATCH_TOKENS
        for batch in passes([len(ids) for ids, _ in windows], budget, padded=True):
            self._fill([windows[n] for n in batch])
        return encoded

    def _placed(self, layers: int) -> torch.nn.Module:
        model: torch.nn.Module = self.load(layers=layers).eval()
        # The table of words stays as it is on disk, so only the rows in use are ever read: LaBSE's is 1.5 GB.
        for module in model.modules():
            if isinstance(module, torch.nn.Linear):
                module.to(self._dtype)
        use_kernels(model.to(self._hardware.device))
        return model

    @torch.inference_mode()
    def _fill(self, windows: Sequence[tuple[list[int], Floats]]) -> None:
        """Write each window's vectors into its array. The longest window comes first."""
        device, dtype = self._hardware.device, self._dtype
        rows = [self._opening + ids + self._closing for ids, _ in windows]
        longest, padding = len(rows[0]), self.tokenizer.pad_token_id or 0
        ids = torch.tensor([row + [padding] * (longest - len(row)) for row in rows], device=device)
        mask = torch.arange(longest, device=device) < torch.tensor([[len(row)] for row in rows], device=device)
        with torch.autocast(device.type, dtype, enabled=dtype != torch.float32):
            states = self._model(input_ids=ids, attention_mask=mask).last_hidden_state
        for state, (_, vectors) in zip(states.cpu().float().numpy(), windows, strict=True):
            vectors[:] = state[len(self._opening) :][: len(vectors)] - self._centre


def window_edges(text: str, offsets: Ints, longest: int) -> Iterator[int]:
    """The tokens at which the encoder starts anew, then their count: at each sentence, and inside a long one."""
    token_ends = np.ascontiguousarray(offsets[:, 1])
    sentences, clauses, words = (
        token_ends.searchsorted([cut.end() for cut in pattern.finditer(text)], "right")
        for pattern in (_SENTENCE_END, _CLAUSE_END, _SPACE)
    )
    sentences = np.append(sentences[sentences <= len(offsets) - _SHORTEST_WINDOW], len(offsets))
    at = 0
    while at < len(offsets):
        yield at
        end = int(sentences[min(int(sentences.searchsorted(at + _SHORTEST_WINDOW)), len(sentences) - 1)])
        if end - at > longest:
            limit = at + min(longest, (end - at) * 2 // 3)
            latest = (cuts[: cuts.searchsorted(limit, "right")][-1:] for cuts in (clauses, words))
            end = next((int(cut[0]) for cut in latest if len(cut) and cut[0] > (at + limit) // 2), limit)
        at = end
    yield at
