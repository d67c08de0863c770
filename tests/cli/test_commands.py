import json
import subprocess
import sys
from pathlib import Path

import pytest
from fake_translator import fake_translator
from reference_pages import COMMANDS
from typer.testing import CliRunner

import tilmach
from tilmach.base.progress import log
from tilmach.base.settings import read, take
from tilmach.cli.app import app
from tilmach.tasks.data.options import DataOptions
from tilmach.training.recipe import read_recipe

_BLOCKS = Path(__file__).with_name("released_options.txt").read_text().split("\n\n")[1:]
RELEASED = {name: options.split() for name, options in (block.split(":") for block in _BLOCKS)}


class Reached(Exception):
    """The library was called, with these arguments."""


@pytest.fixture(autouse=True)
def _give_the_log_back(monkeypatch):
    for name in "handlers", "propagate", "level":
        monkeypatch.setattr(log, name, getattr(log, name))


@pytest.fixture
def keywords(monkeypatch):
    """`keywords(function, line)` is what that command line passes to that function of `tilmach`."""

    def reach(*_, **given):
        raise Reached(given)

    def run(function, line):
        monkeypatch.setitem(vars(tilmach), function, reach)
        with pytest.raises(Reached) as reached:
            CliRunner().invoke(app, line, catch_exceptions=False)
        return reached.value.args[0]

    return run


@pytest.mark.parametrize("name", RELEASED)
def test_every_released_option_is_still_taken_in_the_same_way(name):
    now = {
        flag + ("" if option.is_flag else "=..." if option.multiple else "=")
        for option in COMMANDS[name].params
        if option.param_type_name == "option"
        for flag in (*option.opts, *option.secondary_opts)
    }
    assert set(RELEASED[name]) <= now and "--json" in now


def test_only_what_the_user_gave_reaches_the_library(keywords):
    assert keywords("translate", "translate m") == {"model": "m"}
    given = keywords("study", "study methods c -o s --method lora --method full --no-trim --seed 0 --devices 1 --json")
    assert given == {
        "kind": "methods", "corpus": ["c"], "output": Path("s"), "methods": ["lora", "full"], "trim": False, "seed": 0
    }  # fmt: skip
    given = keywords("train_task", "task train NLI d -o m --label-names a,b --text-column 1 --text-column 2")
    assert given["kind"] == "nli"
    assert take(DataOptions, given) == DataOptions(label_names=("a", "b"), text_columns=("1", "2"))


def test_none_stands_for_not_given_and_keywords_override_the_rest(tmp_path):
    recipe = read_recipe({"source": "en", "target": "de", "steps": None, "seed": 0})
    assert recipe.model_fields_set == {"source", "target", "seed"}
    (config := tmp_path / "c.toml").write_text("[cleaning]\nlowercase = true\nmax_characters = 1\nsemantic = true")
    base = tilmach.CleaningSettings(max_characters=2, semantic=False)
    settings = read(tilmach.CleaningSettings, {"max_characters": 3, "lowercase": None}, base, config, "cleaning")
    assert settings.model_dump(exclude_unset=True) == {"lowercase": True, "max_characters": 3, "semantic": False}


@pytest.mark.parametrize("twice", ["--to ro --to de", "--to=de --to de", "-o a --output b", "--beam 1 --beam 2"])
def test_an_option_of_one_value_cannot_be_given_twice(twice):
    result = CliRunner().invoke(app, f"translate model {twice}")
    assert result.exit_code == 2 and "takes one value" in result.output


@pytest.mark.parametrize(
    ("settings", "options", "in_python", "as_flags"),
    [
        ({"beam": 0}, "--beam 0", "`beam` cannot be 0", "--beam cannot be 0"),
        ({"top_k": 5}, "--top-k 5", "need `sample=True`", "--top-k and --top-p need --sample."),
        ({"precision": "int4"}, "--precision int4", "`precision` cannot be", "--precision cannot be 'int4'"),
    ],
)
def test_each_caller_hears_of_a_setting_by_the_name_it_used(settings, options, in_python, as_flags):
    with pytest.raises(tilmach.InputError, match=in_python):
        tilmach.translate("model", **settings)
    assert as_flags in str(CliRunner().invoke(app, f"translate model {options}").exception)


def test_a_misspelt_keyword_is_named():
    with pytest.raises(tilmach.InputError, match="no setting 'bean'"):
        tilmach.translate("model", bean=1)


def test_export_and_serve_print_json(monkeypatch):
    monkeypatch.setitem(vars(tilmach), "export", lambda run, output: output)
    assert json.loads(CliRunner().invoke(app, "export run -o out --json").stdout) == {"output": "out"}
    monkeypatch.setitem(vars(tilmach), "serve", lambda *models, on_ready: on_ready({"models": models}))
    assert json.loads(CliRunner().invoke(app, "serve a b --json").stdout) == {"models": ["a", "b"]}


def test_help_loads_no_heavy_library():
    program = f"""
import sys
from tilmach.cli.app import app
for name in {["", *COMMANDS]}:
    app([*name.split(), "--help"], standalone_mode=False)
sys.exit(", ".join(sys.modules.keys() & {{"torch", "numpy", "rich", "langcodes", "regex", "sacrebleu"}}) or 0)
"""
    done = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_the_public_names_are_real():
    assert {"Translator", "SearchSettings", "score_texts", "TrainSummary", "InputError"} <= set(dir(tilmach))
    assert [getattr(tilmach, name).__name__ for name in tilmach.__all__] == tilmach.__all__


def test_lists_of_sentences_are_scored_in_a_language_given_by_name():
    texts = ["Der Tee ist heute sehr heiß."]
    assert tilmach.score_texts(texts, [texts], "de")["chrf"].value == 100
    assert "tok:zh" in tilmach.score_texts(texts, [texts], "Chinese")["bleu"].signature
    for hypotheses, references in (texts[0], [texts]), (texts, texts):
        with pytest.raises(tilmach.InputError, match="list"):
            tilmach.score_texts(hypotheses, references, "de")


def test_a_translator_takes_search_settings_as_keywords(monkeypatch):
    translator, seen = fake_translator(), []
    search = translator.searcher.search
    monkeypatch.setattr(translator.searcher, "search", lambda *asked: seen.append(asked[1]) or search(*asked))
    translator.translate(["one"], beam=1)
    translator.translate_detailed(["one"], tilmach.SearchSettings(beam=3), n_best=2, beam=None)
    list(translator.stream(["one"], sample=True, top_k=5))
    assert [(each.beam, each.n_best, each.top_k) for each in seen] == [(1, 1, 0), (3, 2, 0), (4, 1, 5)]
    with pytest.raises(tilmach.InputError, match="no setting 'beams'"):
        translator.translate(["one"], beams=1)
