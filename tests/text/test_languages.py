import pytest

from tilmach.base.errors import LanguageError
from tilmach.text.languages import UNKNOWN_SCRIPT, find_tag, fold_case, parse_language

MBART = "ar_AR de_DE en_XX fa_IR kk_KZ pt_XX sw_KE tl_XX tr_TR zh_CN"
NLLB = (
    "ace_Arab ace_Latn aka_Latn ary_Arab arb_Latn arb_Arab azb_Arab azj_Latn ckb_Arab crh_Latn kmr_Latn "
    "kor_Hang nno_Latn nob_Latn pbt_Arab prs_Arab pes_Arab srp_Cyrl tgl_Latn twi_Latn "
    "yue_Hant zho_Hant zho_Hans"
)


@pytest.mark.parametrize("typed", ["tr", "TR", "tur", "tr_TR", "tr-tr", "tur_Latn", "Turkish", "TURKISH"])
def test_every_spelling_gives_one_language(typed):
    language = parse_language(typed)
    assert (language.given, language.code, language.script, language.name) == (typed, "tr", "Latn", "Turkish")


@pytest.mark.parametrize(
    ("typed", "tag", "script"),
    [
        ("en_XX", "en", "Latn"),
        ("pt-BR", "pt-BR", "Latn"),
        ("Portuguese (Brazil)", "pt-BR", "Latn"),
        ("sr@latin", "sr-Latn", "Latn"),
        ("Chinese (Traditional)", "zh-Hant", "Hant"),
        ("zh_TW", "zh-Hant-TW", "Hant"),
        ("ger", "de", "Latn"),
        ("iw", "he", "Hebr"),
        ("tgl", "tl", "Latn"),
        ("pbt", "pbt", "Arab"),
        ("Chuvash", "cv", "Cyrl"),
        ("qaa", "qaa", UNKNOWN_SCRIPT),
        ("qtz_Cyrl", "qtz-Cyrl", "Cyrl"),
    ],
)
def test_scripts_and_territories(typed, tag, script):
    assert (parse_language(typed).tag, parse_language(typed).script) == (tag, script)


@pytest.mark.parametrize(
    ("typed", "advice"),
    [
        ("Turkisch", "tr (Turkish)"),
        ("kz", "kk (Kazakh)"),
        ("jp", "ja"),
        ("en_Abcd", "en"),
        ("und", ""),
        ("", ""),
    ],
)
def test_a_wrong_language_gets_suggestions(typed, advice):
    with pytest.raises(LanguageError) as refusal:
        parse_language(typed)
    assert advice in str(refusal.value).split("; ")[1]


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        (MBART, {"arb": "ar_AR", "English": "en_XX", "pt-BR": "pt_XX", "cmn": "zh_CN", "fil": "tl_XX"}),
        (MBART, {"tt": None, "zh-Hant": None, "yue": None, "arz": None, "es": None, "swh": "sw_KE"}),
        (
            NLLB,
            {"ar": "arb_Arab", "fa": "pes_Arab", "fa-AF": "prs_Arab", "zh": "zho_Hans", "zh_TW": "zho_Hant"},
        ),
        (
            NLLB,
            {"az": "azj_Latn", "az-Arab": "azb_Arab", "ku": "kmr_Latn", "no": "nob_Latn", "ps": "pbt_Arab"},
        ),
        (NLLB, {"crh": "crh_Latn", "ko": "kor_Hang", "ace": "ace_Latn", "tw": "twi_Latn", "sr@latin": None}),
        (
            "pt_BR pt sr sr_Latn cmn_Hant",
            {"por": "pt", "pt-br": "pt_BR", "sr@latin": "sr_Latn", "zh-HK": "cmn_Hant"},
        ),
        ("No. Notes en-GB en-US Gujarati", {"no": None, "en": "en-US", "gu": "Gujarati"}),
    ],
)
def test_the_best_tag_is_found_and_never_another_language(tags, expected):
    assert {typed: find_tag(parse_language(typed), tags.split()) for typed in expected} == expected


def test_case_folding_knows_the_turkish_i():
    assert fold_case("IŞIK AÇIK İki", parse_language("tr")) == "ışık açık iki"
    assert fold_case("LIGHT", parse_language("en")) == "light"
