"""A model's licence, as the Hugging Face hub spells it."""

import re
from contextlib import suppress

from tilmach.base.errors import ModelError
from tilmach.hub.store import Store

CARD = "README.md"
NLLB_LICENCE = "cc-by-nc-4.0"
NLLB_WARNING = (
    "NLLB's licence is CC-BY-NC-4.0, so it and models tuned from it are for non-commercial use only. "
    "Permissive choices are facebook/m2m100_418M (MIT), facebook/mbart-large-50 (MIT), "
    "google/madlad400-3b-mt (Apache-2.0) and Helsinki-NLP's OPUS-MT models (Apache-2.0 or CC-BY-4.0)."
)
# So that the usual models need no network. OPUS-MT's licences differ by pair.
_KNOWN = {
    r"facebook/(m2m100_(418M|1\.2B)|mbart-large-50|bart-large-cnn)": "mit",
    r"(google-t5/)?t5-(small|base|large|3b|11b)|google/(flan-t5|mt5|madlad400)-[\w-]+": "apache-2.0",
}


def stated_licence(store: Store) -> str | None:
    """Return what the model's card states, or None."""
    from huggingface_hub import metadata_load
    from yaml import YAMLError  # type: ignore[import-untyped,unused-ignore]

    for names, licence in _KNOWN.items():
        if store.revision and re.fullmatch(names, store.name, re.IGNORECASE):
            return licence
    with suppress(ModelError, ValueError, YAMLError):
        stated = (metadata_load(store.require([CARD])[0]) or {}).get("license")
        return ", ".join(map(str, stated)) if isinstance(stated, list) else stated and str(stated)
    return None
