"""Which of a model's languages a new one should start from."""

from collections.abc import Collection

import langcodes

from tilmach.text.languages import Language, find_tag, parse_language, recognise_language

# Model-written. Close groups come before the families that hold them, and well-served languages first.
_GROUPS = (
    "tt ba", "kk ky kaa nog tt ba krc kum alt cv", "tr az tk gag crh", "uz ug",
    "tr kk az uz ky tt ba tk ug crh gag kaa nog krc kum alt cv sah tyv kjh", "mn bua xal",
    "ru uk be rue", "hr sr bs sl cnr sh", "bg mk cu", "pl cs sk szl csb hsb dsb",
    "ru pl cs uk bg hr sr sk sl be mk bs", "lv lt ltg sgs prg",
    "fi et krl vep vro liv se smn sms sma smj", "fi hu et kv koi udm chm mhr mrj myv mdf",
    "sv no da nn is fo", "nl af fy li nds vls zea", "de lb gsw bar ksh yi pdc", "en sco jam pcm tpi bi",
    "es gl ast an ext lad", "pt gl mwl kea pap", "fr ca oc wa frp pcd nrf ht mfe crs",
    "it scn nap co sc vec lmo lij pms fur rm lld la", "ro rup", "cy br kw ga gd gv",
    "fa tg ps ku ckb bal lrc mzn glk os", "ur pa sd skr ks", "bn as or syl mni", "mr kok gom gu",
    "hi ne mr bho mai awa mag hne doi sa raj gu pa bn or sat brx si dv", "ta ml kn te tcy",
    "ar arz ary apc acm aeb ars mt he syr", "am ti tig gez", "so om aa ha", "kab tzm shi zgh rif taq",
    "zu xh ss nr nd", "tn st nso ve ts", "sw rw rn lg ln sn ny ki kam kg lua bem umb zu xh tn st nso",
    "yo ig ee ak tw fon wo ff bm dyu", "id ms jv su min ban ace bjn bug mad",
    "tl ceb ilo war hil pag pam bik id mg mi sm to fj haw ty", "zh yue wuu nan hak",
    "my bo dz", "th lo shn", "vi km mnw", "ka xmf", "es qu ay gn nah yua",
)  # fmt: skip
_MAIN_OF_THEIR_SCRIPTS = ("en", "ru", "ar", "hi", "bn", "zh", "am", "he", "my")
# CLDR's distance for a language that another's speakers commonly read; unrelated ones are 80 apart.
_UNDERSTOOD = 50


def closest_code(language: Language, codes: Collection[str]) -> str:
    """Return the one of `codes` that is nearest to `language`.

    The script counts before kinship, since a code above all tells the decoder which letters to write.
    """
    known = {code: other for code in codes if (other := recognise_language(code))}
    same_script = [code for code, other in known.items() if other.script == language.script]
    kin = [name for group in map(str.split, _GROUPS) if language.code in group for name in group]
    nearest, _ = langcodes.closest_match(language.code, [o.code for o in known.values()], _UNDERSTOOD)
    understood = [] if nearest == "und" else [nearest]
    for names, among in (
        (kin, same_script),
        ([language.code], codes),
        ([*understood, *_MAIN_OF_THEIR_SCRIPTS, *same_script], same_script),
        ([*kin, *understood, "en"], codes),
    ):
        for name in names:
            if code := find_tag(parse_language(name), among):
                return code
    return next(iter(codes))
