"""A pretrained model, from the hub or a folder. Each of its files is fetched and read when first needed."""

import re
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING

import xxhash

from tilmach.base.errors import ModelError
from tilmach.base.progress import log
from tilmach.checkpoints.export_notes import NOTES, read_notes
from tilmach.checkpoints.families import Config, model_spec, with_defaults
from tilmach.checkpoints.tokenizer_files import has_tokenizer, read_tokenizer
from tilmach.hub.licences import NLLB_LICENCE, NLLB_WARNING, stated_licence
from tilmach.hub.store import ADAPTER_CONFIG, CONFIG, WEIGHTS, Store, damaged, file_digest
from tilmach.tokenizer.extension import Extension, Start
from tilmach.tokenizer.tokenizer import Tokenizer

if TYPE_CHECKING:
    import torch

    from tilmach.model.seq2seq import Seq2Seq

_TOKENIZER_FILES = (
    "tokenizer.json", "tokenizer_config.json", "special_tokens_map.json", "added_tokens.json", "spiece.model",
    "sentencepiece.bpe.model", "source.spm", "target.spm", "vocab.json", "target_vocab.json", "merges.txt",
)  # fmt: skip
_NOT_TRANSLATORS = re.compile(
    r"facebook/(mbart-large-(50|cc25)|bart-.*)|google/(mt5|t5-v1_1)-(small|base|large|xl|xxl)", re.IGNORECASE
)
_FIRST_T5 = re.compile(r"(google-t5/)?t5-(small|base|large|3b|11b)", re.IGNORECASE)
_NLLB_ROWS = 256_206
SCRATCH_MARK = "random_weights_fingerprint"
"""A key of the config of a model made from scratch. Once trained, its weights no longer match the value."""
TEACHER, TEACHER_LICENCE, TEACHER_WARNING, OWN_BEAM = "teacher", "teacher_licence", "teacher_warning", "default_beam"
"""Keys of a student's config, which goes with it into exports and later runs."""


class Checkpoint:
    def __init__(self, store: Store, config: Config | None = None) -> None:
        if config is None:
            store.require([CONFIG])
            config = with_defaults(store.read_json(CONFIG), store.name)
        self._store = store
        self.name = store.name
        """The name on the hub, or the folder's absolute path."""
        self.revision = store.revision
        """The hub's commit; None for a folder."""
        self.config = config
        self.spec = model_spec(self.config)
        self.extension = Extension()
        self._original = store, config
        """Of the model that this one is made from, whose licence it is under."""

    def extended(self, extension: Extension) -> "Checkpoint":
        """Return the model of these files with `extension`, in place of any that this one has."""
        return _Extended(self, extension) if extension else self

    @cached_property
    def added_rows(self) -> dict[str, int]:
        """How many rows at the end of each of the loaded model's tables are new, by parameter name."""
        has = {"embedding": True, "target_embedding": self.spec.target_vocab_size, "output": self._has_own_output()}
        return {name: len(self.starts[name]) for name in has if has[name]}

    def tokenizer(self) -> Tokenizer:
        return self._tokenizer_in_use

    def load_model(self, dtype: "torch.dtype | None" = None) -> "Seq2Seq":
        """Return the network on the CPU, in eval mode. Matrices are in `dtype` (float32 unless given),
        whatever the files hold; norms and biases are always float32."""
        import torch

        from tilmach.checkpoints.weights import load_model

        return load_model(self._weight_files, self.config, self.spec, dtype or torch.float32, self.name)

    def kept_tokens(self) -> "torch.Tensor | None":
        """The output vocabulary of a trimmed run's export, as `Runtime` takes it; otherwise None."""
        import torch

        self.tokenizer()  # It downloads the notes.
        kept = read_notes(self._store).kept_tokens
        if kept is None:
            return None
        added = range(self.extended(Extension()).spec.output_size, self.spec.output_size)
        if not kept or max(kept) >= added.start:
            raise damaged(self._store.folder / NOTES)
        return torch.tensor(sorted({*kept, *added}))

    @cached_property
    def fingerprint(self) -> str:
        """A hash of the weight files' bytes, wherever they lie."""
        return weights_fingerprint(self._weight_files)

    @property
    def translates_untuned(self) -> bool:
        """False only for a known denoiser. In doubt it is true, since someone may have tuned the model."""
        if SCRATCH_MARK in self.config:
            return bool(self.config[SCRATCH_MARK] != self.fingerprint)
        if self.revision:
            return not _NOT_TRANSLATORS.fullmatch(self.name)
        config = self.config
        denoiser_shape = config["model_type"] in ("mt5", "bart") or (
            # The many-to-many models use relu, and mbart-large-en-ro starts from a language code.
            config["model_type"] == "mbart"
            and config["activation_function"] == "gelu"
            and config["decoder_start_token_id"] in (None, 2)
        )
        # Saving a tuned model leaves marks that the published configs, all from before mid-2021, lack.
        saved_again = (
            {"dtype", "torch_dtype"} & config.keys()
            or not str(config.get("_name_or_path") or "/").startswith("/")
            or not str(config.get("transformers_version", "dev0")).endswith("dev0")
            or any(map(self._store.has, ("training_args.bin", "trainer_state.json")))
        )
        return bool(saved_again) or not denoiser_shape

    def tokenizer_files(self) -> list[Path]:
        self.tokenizer()  # It downloads them.
        return [self._store.folder / name for name in _TOKENIZER_FILES if self._store.has(name)]

    def vocabulary_digests(self) -> dict[str, str]:
        """By name, for the files that say which id a piece has."""
        settings = "tokenizer_config.json", "special_tokens_map.json"
        return {file.name: file_digest(file) for file in self.tokenizer_files() if file.name not in settings}

    def knows_untuned(self, source: str, target: str) -> bool:
        """The first T5 takes any language in its prompt, and answers in German if it never learned that one."""
        if not (self.revision and _FIRST_T5.fullmatch(self.name)):
            return True
        return source == "en" and target in ("de", "fr", "ro")

    @property
    def licence(self) -> str | None:
        """Such as "apache-2.0"; None if the model states none."""
        if TEACHER in self.config:
            return self.config.get(TEACHER_LICENCE)
        return NLLB_LICENCE if self.licence_warning else stated_licence(self._original[0])

    @property
    def licence_warning(self) -> str | None:
        """What to tell the user about a licence that limits use, or None."""
        if TEACHER in self.config:
            return self.config.get(TEACHER_WARNING)
        store, config = self._original
        hints = f"{Path(store.name).name} {config.get('tokenizer_class')} {config.get('_name_or_path')}"
        is_nllb = "nllb" in hints.lower() or config["vocab_size"] == _NLLB_ROWS
        if config["model_type"] != "m2m_100" or not is_nllb or SCRATCH_MARK in config:
            return None
        return NLLB_WARNING

    @cached_property
    def _tokenizer_in_use(self) -> Tokenizer:
        return self._tokenizer if self._tokenizer.by_character else self._tokenizer.in_context()

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return read_tokenizer(self._store, self.config, self.spec)

    @cached_property
    def starts(self) -> dict[str, list[Start]]:
        """How each added row starts, by parameter name."""
        separate = self.spec.target_vocab_size
        source = self.extension.new_rows("source" if separate else "both")
        target = self.extension.new_rows("target") if separate else source
        return {"embedding": source} | dict.fromkeys(("target_embedding", "output", "logits_bias"), target)

    @cached_property
    def _weight_files(self) -> list[Path]:
        [first] = self._store.require(*([name] for name in WEIGHTS), before_download=self._warn_of_licence)
        if first.suffix != ".json":
            return [first]
        shards = self._store.read_json(first.name).get("weight_map")
        if not isinstance(shards, dict) or any(Path(str(name)).name != name for name in shards.values()):
            raise damaged(first)
        return self._store.require(sorted(set(shards.values())))

    def _has_own_output(self) -> bool:
        from tilmach.checkpoints.weights import has_own_output

        return has_own_output(self._weight_files, self.config, self.spec, self.name)

    def _warn_of_licence(self) -> None:
        if self.licence_warning:
            log.warning(self.licence_warning)


class _WithLora(Checkpoint):
    """A PEFT folder. Its own tokenizer counts if it has one, since tokens may have been added."""

    def __init__(self, store: Store) -> None:
        from tilmach.checkpoints.peft_lora import PeftLora

        self._lora = PeftLora(store)
        name, revision = self._lora.settings.base_model_name_or_path, self._lora.settings.revision
        try:
            # transformers too prefers a whole model that lies beside the adapter.
            whole = store.has(CONFIG) and any(map(store.has, WEIGHTS))
            self._base = Checkpoint(store if whole else Store(name, revision))
        except ModelError as error:
            raise ModelError(
                f"{store.folder / ADAPTER_CONFIG} names a base model that cannot be used: {error}"
            ) from None
        super().__init__(store, self._lora.resized(self._base.config))
        self._original = self._base._original

    def load_model(self, dtype: "torch.dtype | None" = None) -> "Seq2Seq":
        return self._lora.merged_into(self._base.load_model(dtype), self.config)

    @cached_property
    def fingerprint(self) -> str:
        own = weights_fingerprint([self._lora.weights_file, self._store.folder / ADAPTER_CONFIG])
        return xxhash.xxh3_64_hexdigest(f"{self._base.fingerprint}{own}".encode())

    @property
    def translates_untuned(self) -> bool:
        return True

    def tokenizer_files(self) -> list[Path]:
        return super().tokenizer_files() if has_tokenizer(self._store, self.config) else self._base.tokenizer_files()

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        store = self._store if has_tokenizer(self._store, self.config) else self._base._store
        return read_tokenizer(store, self.config, self.spec)

    def _has_own_output(self) -> bool:
        return not self.load_model().spec.tied_output


class _Extended(Checkpoint):
    """`config` stays that of the files."""

    def __init__(self, base: Checkpoint, extension: Extension) -> None:
        super().__init__(base._store, base.config)
        self._base, self._original, self.extension = base, base._original, extension
        old = base.spec
        self.spec = replace(
            old,
            vocab_size=old.vocab_size + len(self.starts["embedding"]),
            target_vocab_size=old.target_vocab_size and old.target_vocab_size + len(self.starts["output"]),
        )

    def extended(self, extension: Extension) -> Checkpoint:
        return self._base.extended(extension)

    def load_model(self, dtype: "torch.dtype | None" = None) -> "Seq2Seq":
        from tilmach.checkpoints.weights import with_new_rows

        return with_new_rows(self._base.load_model(dtype), self.spec, self.starts)

    @cached_property
    def fingerprint(self) -> str:
        return self._base.fingerprint

    @property
    def translates_untuned(self) -> bool:
        return self._base.translates_untuned

    def _has_own_output(self) -> bool:
        return self._base._has_own_output()

    @cached_property
    def _tokenizer(self) -> Tokenizer:
        return self._base._tokenizer.extended(self.extension, bool(self.spec.target_vocab_size))


def weights_fingerprint(files: list[Path]) -> str:
    return xxhash.xxh3_64_hexdigest("".join(map(file_digest, files)).encode())


def open_checkpoint(name_or_folder: str | Path, revision: str | None = None) -> Checkpoint:
    """Open a folder, or else a model on the Hugging Face hub. Only config.json, or a PEFT adapter, is read here."""
    store = Store(name_or_folder, revision)
    if store.has("model.bin") and not any(map(store.has, WEIGHTS)):
        raise ModelError(f"{store.name} is in CTranslate2's format, which is no checkpoint; name its run instead.")
    return _WithLora(store) if store.has(ADAPTER_CONFIG) else Checkpoint(store)
