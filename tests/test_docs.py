"""docs/settings.md is written from the settings' own declarations. To rewrite it: python tests/test_docs.py"""

import json
import re
from pathlib import Path
from typing import get_args

from pydantic import BaseModel

from tilmach.training.recipe import Recipe

ROOT = Path(__file__).parents[1]
INTRODUCTION = """# Settings

Every setting of `tilmach train` can stand in a TOML file given with `--config`, and is a keyword of
`tilmach.train`. Options on the command line override the file. A misspelt key is an error.

```toml
method = "lora"
minutes = 10

[adapters.lora]
rank = 8

[cleaning]
max_length_ratio = 3
```

Under `[adapters]`, a key that you leave out keeps the [method's own value](methods.md), and `ffn = false` removes
a part. `[adapters.attention]` and `[adapters.ffn]` take the same keys.
"""


def tables(settings, path=""):
    rows, nested = [], []
    for name, field in settings.model_fields.items():
        kinds = (field.annotation, *get_args(field.annotation))
        if inner := next((kind for kind in kinds if isinstance(kind, type) and issubclass(kind, BaseModel)), None):
            nested += [] if name == "attention" else tables(inner, f"{path}.{name}".lstrip("."))
        else:
            default = "" if field.is_required() or field.default is None else f"`{json.dumps(field.default)}`"
            rows.append(f"| `{name}` | {default} | {field.description} |")
    title = "Top level" if not path else "`[[corpora]]`" if path == "corpora" else f"`[{path}]`"
    own = ["\n".join([f"## {title}\n", "| Key | Default | Meaning |", "|---|---|---|", *rows, ""])]
    return own * bool(rows) + nested


def reference():
    return "\n".join([INTRODUCTION, *tables(Recipe)])


def test_the_settings_page_matches_the_code():
    assert (ROOT / "docs" / "settings.md").read_text(encoding="utf-8") == reference()


def test_links_between_pages_lead_somewhere():
    for page in [ROOT / "README.md", *(ROOT / "docs").glob("*.md")]:
        for link in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text(encoding="utf-8")):
            assert (page.parent / link).exists(), f"{page.name} links to {link}"


if __name__ == "__main__":
    (ROOT / "docs" / "settings.md").write_text(reference(), encoding="utf-8")
