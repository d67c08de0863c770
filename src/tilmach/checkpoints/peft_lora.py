"""A LoRA adapter as PEFT saves it, merged into its base model's weights."""

import re
from dataclasses import replace
from functools import cached_property

import torch
import torch.nn.functional as F
from pydantic import BaseModel, ConfigDict, FiniteFloat, ValidationError
from torch import Tensor

from tilmach.base.errors import ModelError
from tilmach.checkpoints.families import FAMILIES, Config, model_spec
from tilmach.checkpoints.weights import WeightsFile, stored_weights, with_state
from tilmach.hub.store import ADAPTER_CONFIG, Store
from tilmach.model.seq2seq import Seq2Seq

_ADVICE = "merge it into its base model with PEFT's merge_and_unload(), and name the saved folder"
# PEFT adds a variant of LoRA as a `use_` switch or as a `_config` table. The rest change the network itself.
_VARIANT = re.compile(
    r"use_(?!rslora)\w+|(?!eva_|runtime_)\w+_config"
    r"|layer_replication|target_parameters|trainable_token_indices|alora_invocation_tokens"
)
# The other ways, such as PiSSA and LoftQ, rewrite the base model's weights.
_PLAIN_STARTS = (True, False, "gaussian", "eva", "orthogonal")
_KEY = re.compile(
    r"base_model\.model\.(.+?)(?:\.(base_layer|original_module|modules_to_save|lora_\w+))?\.(weight|bias)"
)
_HEAD = "lm_head"


class _Settings(BaseModel):
    model_config = ConfigDict(extra="allow")

    peft_type: str
    base_model_name_or_path: str
    revision: str | None = None
    lora_alpha: FiniteFloat = 8
    alpha_pattern: dict[re.Pattern[str], FiniteFloat] | None = None
    use_rslora: bool = False
    modules_to_save: list[str] | None = None
    ensure_weight_tying: bool = False
    init_lora_weights: bool | str = True


class PeftLora:
    def __init__(self, store: Store) -> None:
        self._store = store
        try:
            self.settings = settings = _Settings.model_validate(store.read_json(ADAPTER_CONFIG))
        except ValidationError as error:
            key = error.errors()[0]["loc"][0]
            raise ModelError(f"{store.folder / ADAPTER_CONFIG} has no valid {key}; correct that value.") from None
        if settings.peft_type != "LORA":
            raise ModelError(f"{store.name} is a PEFT adapter of type {settings.peft_type}, and only LORA is read.")
        variants = [key for key, value in settings if value and _VARIANT.fullmatch(key)]
        if settings.init_lora_weights not in _PLAIN_STARTS:
            variants.append(f"init_lora_weights = {settings.init_lora_weights}")
        if variants:
            raise ModelError(f"{store.name} sets {variants[0]}, so it is not plain LoRA; {_ADVICE}.")
        [self.weights_file] = store.require(["adapter_model.safetensors"], ["adapter_model.bin"])

    @cached_property
    def _tensors(self) -> dict[tuple[str, str], Tensor]:
        """By the base model's name for the weight, and by role: `lora_A`, `lora_B`, `copy` or `base`.

        A copy serves its own module alone. A base weight also serves every module that is tied to it.
        """
        tensors, settings = {}, self.settings
        for key, tensor in WeightsFile(self.weights_file).tensors.items():
            if not (match := _KEY.fullmatch(key)) or not tensor.is_floating_point():
                raise self._unexpected(key)
            module, role, leaf = match.groups()
            if settings.ensure_weight_tying and _is_table(module):
                raise ModelError(f"{self._store.name} tunes {module} under ensure_weight_tying; {_ADVICE}.")
            if role == "modules_to_save" or (not role and module.endswith(tuple(settings.modules_to_save or ()))):
                role = "copy"
            elif not (role or "").startswith("lora_"):
                role = "base"
            elif role not in ("lora_A", "lora_B") or leaf != "weight":
                raise self._unexpected(key)
            tensors[f"{module}.{leaf}", role] = tensor
        return tensors

    def resized(self, config: Config) -> Config:
        """Return the base model's config, with the number of rows that any saved embeddings have."""
        rows = {len(tensor) for (name, role), tensor in self._tensors.items() if _is_table(name) and "lora" not in role}
        if len(rows) != 1 or model_spec(config).target_vocab_size:
            return config
        return {**config, "vocab_size": rows.pop()}

    def merged_into(self, base: Seq2Seq, config: Config) -> Seq2Seq:
        """`config` is what `resized` returned. `base` is used up."""
        kind, state, rest = config["model_type"], base.state_dict(), dict(self._tensors)
        spec = replace(base.spec, vocab_size=config["vocab_size"])
        state |= self._tables(base, FAMILIES[kind].names.whole["embedding"].removesuffix("shared.weight"), rest)
        if "output" in state:
            spec = replace(spec, tied_output=False)
        if "logits_bias" in state:
            state["logits_bias"] = F.pad(state["logits_bias"], (0, spec.output_size - len(state["logits_bias"])))
        for name in [name for name in state if "." in name]:
            parts = stored_weights(kind, spec, {name: state[name]})
            tuned = [self._tuned(stored, weight, rest) for stored, weight in parts.items()]
            if any(new is not old for new, old in zip(tuned, parts.values(), strict=True)):
                state[name] = torch.cat(tuned)
        for name, _ in rest:
            raise self._unexpected(name)
        try:
            return with_state(spec, state)
        except RuntimeError:
            raise self._misfit("an embedding table") from None

    def _tables(self, base: Seq2Seq, prefix: str, rest: dict[tuple[str, str], Tensor]) -> dict[str, Tensor]:
        """Return the embeddings and the output matrix that PEFT's model computes with."""
        shared = f"{prefix}shared.weight"
        uses = {
            f"{prefix}encoder.embed_tokens.weight": "embedding",
            f"{prefix}decoder.embed_tokens.weight": base.decoder_table,
            f"{_HEAD}.weight": base.output_table,
        }
        tables = {table: base.get_parameter(table).detach() for table in uses.values()}
        rest.pop((shared, "copy"), None)  # No layer reads `shared` itself, so its copy never learned.
        for name, table in {shared: "embedding", **uses}.items():
            if (name, "base") in rest:
                tables[table] = rest.pop((name, "base")).to(tables[table].dtype, copy=True)
        encoder, decoder, head = (self._tuned(name, tables[table], rest) for name, table in uses.items())
        if base.decoder_table == "embedding" and not torch.equal(encoder, decoder):
            raise ModelError(
                f"{self._store.name} tuned the encoder's and the decoder's embeddings apart, although the two are "
                "one table in this family; train it without embed_tokens in modules_to_save."
            )
        tied = base.spec.tied_output and torch.equal(head, decoder)
        return {"embedding": encoder, base.decoder_table: decoder} | ({} if tied else {"output": head})

    def _tuned(self, name: str, weight: Tensor, rest: dict[tuple[str, str], Tensor]) -> Tensor:
        """Return `weight` itself if the adapter leaves it alone. What is used leaves `rest`."""
        for role in ("base", "copy"):
            if (saved := rest.pop((name, role), None)) is not None:
                if saved.shape != weight.shape and not _is_table(name):
                    raise self._misfit(name)
                weight = saved.to(weight.dtype, copy=True)
        if (name, "lora_A") not in rest or (name, "lora_B") not in rest:
            return weight
        down, up = rest.pop((name, "lora_A")).float(), rest.pop((name, "lora_B")).float()
        rank = len(down)  # So `r` and `rank_pattern` need not be read.
        if (*up.shape, *down.shape) != (len(weight), rank, rank, weight.shape[-1]):
            raise self._misfit(name)
        scale = self._alpha(name.removesuffix(".weight")) / (rank**0.5 if self.settings.use_rslora else rank)
        return torch.addmm(weight.float(), up, down, alpha=scale).to(weight.dtype)

    def _alpha(self, module: str) -> float:
        for pattern, alpha in (self.settings.alpha_pattern or {}).items():
            if re.fullmatch(rf"(.*\.)?({pattern.pattern})", module):
                return alpha
        return self.settings.lora_alpha

    def _unexpected(self, key: str) -> ModelError:
        return ModelError(f"{self._store.name} holds {key}, which the network has no place for; {_ADVICE}.")

    def _misfit(self, what: str) -> ModelError:
        return ModelError(
            f"In {self._store.name}, {what} does not fit {self.settings.base_model_name_or_path}; "
            f"put the model that it was trained on under base_model_name_or_path in {ADAPTER_CONFIG}."
        )


def _is_table(name: str) -> bool:
    return name.removesuffix(".weight").endswith(("shared", "embed_tokens", _HEAD))
