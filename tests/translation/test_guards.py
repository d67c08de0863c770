"""Whatever a model does to a sentence, the result is mended or flagged. Models here are functions."""

import re
from dataclasses import replace

import polib
import pytest
from fake_translator import fake_translator
from hypothesis import given, settings
from hypothesis import strategies as st

from tilmach import translate
from tilmach.base.errors import InputError
from tilmach.text.placeholders import find_placeholders
from tilmach.translation.faults import Flag

GERMAN = {"your": "Ihr", "account": "Konto", "is": "ist", "ready": "bereit", "the": "die", "door": "Tür"}
CLAUSES = "the tenant keeps the flat clean, reports every leak at once, and pays the fee to the office in Hamburg."


def one(text, *model, **direction):
    translation = fake_translator(*model, **direction).translate_detailed([text])[0]
    return translation.text, translation.flags


def says(output):
    return lambda *_: output


def vandal(text, *_):
    """Changes every word but the stand-ins, and sets spaces round all punctuation."""
    return " ".join(word if re.fullmatch(r"X\d+", word) else word.upper() for word in re.findall(r"\w+|\S", text))


def word_for_word(text, *_):
    return re.sub(r"\w+", lambda word: GERMAN.get(word[0].lower(), word[0]), text)


def test_a_sentence_that_breaks_off_is_translated_in_clauses():
    text, flags = one(CLAUSES, lambda text, *_: text.upper()[:70].rstrip(" ,"))
    assert (text, flags) == (CLAUSES.upper(), set())


def test_a_lost_ending_is_noticed_though_the_model_adds_a_full_stop():
    text, _ = one(CLAUSES, lambda text, *_: text.upper()[:70].rstrip(" ,.") + ".")
    assert text == CLAUSES.upper()


def test_a_sentence_that_breaks_off_even_in_clauses_is_flagged():
    assert Flag.UNFINISHED in one(CLAUSES, lambda text, *_: text.upper()[: -len(text) // 5])[1]


TOKENS = r"""
    %firstName% %name %L1 %3$#@albums@ %dx%d :item :coffee: [X7X] [ORDER_ID] @anna_k #summer24 --dry-run -v notes.txt
    C:\Users\anna ..\backup\old \\server\share /etc/nginx/sites ~/Downloads/*.zip example.com books.example.org/new-in
    max_retries run() std::map \x1b \u2028 H<sub>2</sub>O km<sup>2</sup> page_%d.html ${HOME}/bin {n,number,::percent}
""".split()  # noqa: SIM905


def test_a_formula_that_looks_like_a_tag_is_held_whole_and_the_words_at_a_lone_tag_are_not():
    found = fake_translator().translate(["stop if a<b && c>d holds", "read<b>this now"])
    assert found == ["STOP IF a<b && c>d HOLDS", "READ<b>THIS NOW"]


@pytest.mark.parametrize("frame", ["use {} now", "now use {}.", "use ({}), please", "{} is it", 'is it "{}"?'])
def test_tokens_come_through_whole(frame):
    found = fake_translator(vandal, lacks="\\<~{}").translate([frame.format(token) for token in TOKENS])
    for token, translation in zip(TOKENS, found, strict=True):
        assert token.lower() in translation.lower() and (token in translation or "<" in token), translation
        assert re.search("USE|IS", translation)


@pytest.mark.parametrize(("text", "kept"), [(r"see c:\new folder\a.csv", "c:"), ("see '{'name'}'", "'{'NAME'}'")])
def test_spaces_in_paths_and_quoted_braces_are_no_ends_of_tokens(text, kept):
    assert one(text, vandal)[0] == "SEE " + kept + text[4 + len(kept) :]


@pytest.mark.parametrize("text", ["and/or", "at 5 p.m. or so", "km/h", "note:this", "well - a bit", "in the U.S."])
def test_prose_is_not_taken_for_a_token(text):
    assert one(text)[0] == text.upper()


@pytest.mark.parametrize("text", ["buy acme® now", "the un<b>real</b>ly big", r"say \033[1mhi\033[0m now", "pay ¥25"])
def test_what_touched_in_the_source_touches_in_the_output(text):
    assert one(text, lacks="®¥")[0].lower() == text


def test_a_script_without_spaces_adds_none_at_a_messages_syntax():
    text = r"{n, plural, other {文件}}你好\n再见"
    assert one(text, says("Word"), source="zh")[0] == r"{n, plural, one {Word} other {Word}} Word\nWord"


@pytest.mark.parametrize("text", ["<i>%sX1", "<sub>[a](u)Ł</b>' '<", "word😀😀word", "字~"])
def test_crowded_placeholders_survive_a_model_that_drops_stand_ins(text):
    translation, _ = one(text, lambda text, *_: re.sub(r"X\d+", "", text), lacks="Łł~<")
    assert sorted(translation.replace(" ", "")) == sorted(text.replace(" ", ""))
    assert sorted(find_placeholders(translation)) == sorted(find_placeholders(text))


def test_a_mark_that_is_a_letter_starts_no_identifier():
    translator = fake_translator()
    translator.direction.source = replace(translator.direction.source, word_punctuation="@")
    assert translator.translate(["ta @ka ni"]) == ["TA @KA NI"]


def test_the_users_own_patterns_are_kept(tmp_path):
    (file := tmp_path / "in.txt").write_text("order sku-12 from acme corp today\n")
    translate(fake_translator(), file, output=tmp_path / "out.txt", protect=[r"sku-\d+", "acme corp", "x*"])
    assert (tmp_path / "out.txt").read_text() == "ORDER sku-12 FROM acme corp TODAY\n"
    with pytest.raises(InputError, match="not a regular expression"):
        translate(fake_translator(), file, protect=["("])


def test_protecting_leaves_the_first_translator_as_it_was():
    translator = fake_translator()
    assert translator.protecting(["acme"]).translate(["ask acme"]) == ["ASK acme"]
    assert translator.translate(["ask acme"]) == ["ASK ACME"]


@pytest.mark.parametrize(
    ("source", "flag", "output", "expected"),
    [
        ("Ten percent off %s", "php-format", "10 % auf X1", "10 %% auf %s"),
        ("Ten percent off", "c-format", "10 % Rabatt", "10 %% Rabatt"),
        ("Ten percent off", "no-c-format", "10 % Rabatt", "10 % Rabatt"),
        ("&Save and close", "", "Speichern & Ende", "&Speichern && Ende"),
        ("<b>Salt and pepper</b>", "", "Salz & Pfeffer", "<b>Salz &amp; Pfeffer</b>"),
        ("The file {0}", "java-format", "L'objet X1", "L''objet {0}"),
    ],
)
def test_what_the_model_writes_is_escaped_for_the_messages_format(source, flag, output, expected, tmp_path):
    (catalogue := polib.POFile()).append(polib.POEntry(msgid=source, flags=[flag] * bool(flag)))
    catalogue.save(tmp_path / "a.pot")
    translate(fake_translator(says(output)), tmp_path / "a.pot", output=tmp_path / "a.po")
    assert polib.pofile(tmp_path / "a.po")[0].msgstr == expected


def test_a_model_that_drops_signs_still_gets_the_whole_sentence():
    def model(text, *_):
        return re.sub(r"X\d ", "", text).upper()

    assert one("give <5 mg or ¥30 now", model, lacks="<¥") == ("GIVE <5 MG OR ¥30 NOW", set())


@pytest.mark.parametrize("own", ["Ihr Konto X1 X2 ist bereit.", "Ihr Konto ist X1 bereit X2.", "Ihr Konto ist bereit."])
def test_tags_go_back_to_their_words(own):
    def model(text, *_):
        return own if "X2" in text else word_for_word(text)

    assert one("Your <b>account</b> is ready.", model) == ("Ihr <b>Konto</b> ist bereit.", set())


WORDS = st.lists(st.sampled_from(list(GERMAN)), min_size=1, max_size=3).map(" ".join)


@settings(derandomize=True, deadline=None, max_examples=60)
@given(st.lists(st.tuples(WORDS, st.sampled_from(["{}", "<b>{}</b>", "<i><u>{}</u></i>"])), min_size=1, max_size=4))
def test_no_pair_of_tags_is_emptied_by_a_model_that_puts_them_last(parts):
    def model(text, *_):
        return word_for_word(" ".join(sorted(text.split(), key=lambda word: word.startswith("X"))))

    source = " ".join(frame.format(words) for words, frame in parts)
    text, _ = one(source, model)
    assert sorted(re.findall("<.*?>", text)) == sorted(re.findall("<.*?>", source))
    assert not re.search(r"<\w>\s*</", text)


def test_capitals_are_translated_in_ordinary_case_and_restored():
    translator = fake_translator(word_for_word)
    assert translator.translate(["THE DOOR IS READY: %s"]) == ["DIE TÜR IST BEREIT: %s"]
    assert translator.searcher.seen == ["The door is ready: X1"]


@pytest.mark.parametrize(
    ("source", "lacks", "expected"),
    [
        ("Open it.", "Ö", "Öffne es."),
        ("<b>Open</b> it.", "Ö", "<b>Öffne</b> es."),
        ("open it.", "Ö", "öffne es."),
        ("Open it.", "", "öffne es."),
    ],
)
def test_a_sentence_gets_the_first_capital_that_the_model_cannot_write(source, lacks, expected):
    text, _ = one(source, lambda text, *_: re.sub("[Oo]pen", "öffne", text).replace("it", "es"), lacks=lacks)
    assert text == expected


def test_acronyms_and_names_keep_their_capitals():
    translator, texts = fake_translator(), ["The WHO and the EU agree", "Tom and Mary met Bill"]
    translator.translate(texts)
    assert translator.searcher.seen == texts


@pytest.mark.parametrize(
    ("source", "output", "target", "flag"),
    [
        ("It fell to -12.5 degrees.", "Sie fiel auf 12,5 Grad.", "de", Flag.NUMBERS),
        ("It fell to -12.5 degrees.", "Sie fiel auf −12,5 Grad.", "de", None),
        ("Go to room 1111 now.", "Gehen Sie jetzt in Raum 111.", "de", Flag.NUMBERS),
        ("Come at 4:30 p.m. today.", "Kommen Sie heute um 16.30 Uhr.", "de", None),
        ("There are 25 rooms.", "ત્યાં ૨૫ ઓરડાઓ છે.", "gu", None),
        ("The children are playing.", "Les enfants jouent dans le jardin de la maison.", "de", Flag.LANGUAGE),
        ("The children are playing.", "Die Kinder spielen heute im Garten.", "ru", Flag.LANGUAGE),
        ("Where is the station?", "o na agar ah?", "gu", Flag.LANGUAGE),
        ("The children are playing.", "Alàralar tso' inúk ù a̠ ie'pa.", "bzd", None),
        ("The children are playing.", "The children are playing.", "de", Flag.UNTRANSLATED),
        ("Die Kinder spielen heute im Garten.", "Die Kinder spielen heute im Garten.", "de", None),
        ("Anna Smith, New York", "Anna Smith, New York", "de", None),
    ],
)
def test_changed_numbers_wrong_languages_and_copies_are_flagged(source, output, target, flag):
    assert one(source, says(output), target=target) == (output, {flag} - {None})


def test_a_later_hypothesis_with_the_right_number_is_preferred():
    assert one("Room 1111", says(["Raum 111", "Raum 1111"])) == ("Raum 1111", set())


def test_a_copy_from_beam_search_is_tried_again_greedily():
    def model(text, _, search):
        return text if search.beam > 1 else "Die Kinder spielen."

    assert one("The children are playing.", model) == ("Die Kinder spielen.", set())


def test_clauses_replace_a_translation_that_runs_on():
    def model(text, *_):
        return text.upper().replace("THE", "DIESE") if text != CLAUSES else " ".join(map(str, range(70)))

    assert one(CLAUSES, model) == (CLAUSES.upper().replace("THE", "DIESE"), set())


@pytest.mark.parametrize("output", ["Geschäftsbedingungen X1", "X1 Geschäftsbedingungen", "Geschäftsbedingungen X1."])
@pytest.mark.parametrize("sign", ["&amp;", "&gt;"])
def test_a_sign_between_words_that_comes_out_at_an_edge_is_flagged(sign, output):
    text, flags = one(f"Terms {sign} conditions", lambda text, *_: output if "X1" in text else "Geschäftsbedingungen")
    assert (sorted(text.rstrip(".").split()), flags) == ([sign, "Geschäftsbedingungen"], {Flag.TAGS})


def test_a_sign_at_an_edge_gets_a_second_try():
    translator = fake_translator(says(["Geschäftsbedingungen X1", "Regeln X1 Bedingungen"]))
    translation = translator.translate_detailed(["Terms &amp; conditions"], beam=1)[0]
    assert (translation.text, translation.flags) == ("Regeln &amp; Bedingungen", set())


def test_a_placeholder_may_move_to_an_edge():
    assert one("Open {name} now", says("Öffne jetzt X1")) == ("Öffne jetzt {name}", set())


@pytest.mark.parametrize(
    ("source", "output", "expected"),
    [
        ("Henry Ⅳ took Ca²⁺ in ℝ.", "Heinrich IV nahm X1+ in R.", "Heinrich Ⅳ nahm Ca²⁺ in ℝ."),
        ("Kʷa has the 1ª and 2.º", "Kwa hat die 1a und 2.o", "Kʷa hat die 1ª und 2.º"),
        ("Es la 1ª, nº 5", "It is the 1st, no 5", "It is the 1st, no 5"),
        ("Leí el tomo Ⅰ", "I read volume I", "I read volume I"),
        ("read error", "-Fehler beim Lesen", "Fehler beim Lesen"),
        ("when it rains", ", wenn es regnet", "wenn es regnet"),
        ("plural", "-lar", "-lar"),
    ],
)
def test_copied_signs_come_back_and_stray_ones_go(source, output, expected):
    assert one(source, says(output))[0] == expected


def test_a_copied_sign_is_no_changed_unit():
    assert one("The room has 50 ㎡.", says("Das Zimmer hat 50 m2.")) == ("Das Zimmer hat 50 ㎡.", set())


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_the_rows_and_columns_of_a_programs_help_stay(end):
    rows = ["  -a  all", "  ln     left justified, no leading zeros", "  rn     right justified, with no zeros that"]
    text, translator = end.join([*rows, "         lead it"]), fake_translator()
    assert translator.translate([text])[0].splitlines()[:2] == ["  -a  ALL", rows[1].upper()]
    assert "right justified, with no zeros that lead it" in translator.searcher.seen
