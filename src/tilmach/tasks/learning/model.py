"""A trained task model, ready to predict."""

from collections.abc import Sequence
from pathlib import Path

from tilmach.base.errors import ModelError
from tilmach.hub.encoders import Encoder
from tilmach.tasks.examples import Example
from tilmach.tasks.learning.card import read_card
from tilmach.tasks.networks.heads import Answers, head_for
from tilmach.tasks.networks.inference import predict
from tilmach.tasks.networks.packed_network import hardware_for, network_for
from tilmach.tasks.networks.prediction import Prediction
from tilmach.tasks.networks.windows import Cutter

NO_LANGUAGE = "qaa"
"""Stands in where none was named, so that words are cut by the rules that all languages share."""


class TaskModel:
    def __init__(self, folder: str | Path, device: str = "auto", precision: str = "auto") -> None:
        self.card = card = read_card(Path(folder))
        if not card.trials:
            raise ModelError(f"{folder} has no weights yet; rerun its train command to finish it.")
        encoder = Encoder(folder)
        self._head = (
            Answers(card.longest_answer, card.may_abstain) if card.kind == "qa" else head_for(card.kind, card.labels)
        )
        model = encoder.load(self._head.architecture, self._head.labels)
        self._network = network_for(model, hardware_for(encoder.config, device, precision))
        self._cutter = Cutter(encoder.tokenizer, card.max_tokens, card.language or NO_LANGUAGE)

    def predict(self, examples: Sequence[Example]) -> list[Prediction]:
        return predict(self._network, self._head, self._cutter, examples)
