import json
import shutil

import pytest

from tilmach.checkpoints.checkpoint import open_checkpoint
from tilmach.text.languages import parse_language


@pytest.fixture(scope="session")
def direction_of():
    def direction(model, source="en", target="de"):
        return open_checkpoint(model).tokenizer().direction(parse_language(source), parse_language(target))

    return direction


@pytest.fixture
def altered(standin, tmp_path):
    """A copy of a stand-in, with keys of its JSON files changed: `altered("t5", config={"d_ff": 3})`."""

    def copy(family, **changes):
        folder = shutil.copytree(standin(family), tmp_path / family, dirs_exist_ok=True)
        for stem, keys in changes.items():
            path = folder / f"{stem}.json"
            path.write_text(json.dumps((json.loads(path.read_text()) if path.exists() else {}) | keys))
        return folder

    return copy


@pytest.fixture(scope="session")
def hub_folder():
    """A real model's folder in the hub's cache, so that transformers too reads it without the network."""

    def folder(name):
        checkpoint = open_checkpoint(name)
        assert checkpoint.tokenizer() and checkpoint.fingerprint
        return checkpoint._store.folder

    return folder
