"""LibreTranslate's API, as its documentation and its clients have it."""

import html
from urllib.error import HTTPError

import pytest
from libretranslatepy import LibreTranslateAPI

from tilmach import InputError
from tilmach.server.catalogue import Catalogue

ENGLISH = "The children are playing in the garden behind the old house."
FRENCH = "Les enfants jouent dans le jardin derrière la vieille maison."
GERMAN = "Die Kinder spielen im Garten hinter dem alten Haus."
FIELDS = {"q": "Grüße & 1+1", "source": "en", "target": "de"}


@pytest.fixture
def two(start, fake_model):
    return start(fake_model(), fake_model(lambda text, *_: text.lower(), "french", {"fr": ["de", "pt", "pt-BR"]}))


def test_the_python_client_library_works_unchanged(start, monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    url = start(api_key="secret").url
    client = LibreTranslateAPI(url, "secret")
    assert client.translate("Grüße, world!\nBye.", "en", "de") == "GRÜSSE, WORLD!\nBYE."
    assert client.translate(ENGLISH, "auto", "de") == ENGLISH.upper()
    assert client.detect(GERMAN)[0]["language"] == "de"
    assert client.languages() == [
        {"code": "en", "name": "English", "targets": ["de"]},
        {"code": "de", "name": "German", "targets": []},
    ]
    for key in None, "wrong":
        with pytest.raises(HTTPError, match="403"):
            LibreTranslateAPI(url, key).translate("Hello", "en", "de")


def test_every_way_of_sending_gives_the_same_answer(start):
    client = start()
    for way in (
        {"json": FIELDS},
        {"json": FIELDS | {"format": None, "alternatives": "0", "api_key": "", "secret": "unknown to us"}},
        {"json": FIELDS | {"source": "EN-us", "target": "German", "format": "TEXT"}},
        {"data": FIELDS},
        {"params": FIELDS},
        {"files": {name: (None, value) for name, value in FIELDS.items()}},
        {
            "content": '\ufeff{"q": "Grüße & 1+1", "source": "en", "target": "de"}',
            "headers": {"Content-Type": "text/json"},
        },
        {"content": '{"q": "Grüße & 1+1", "source": "en", "target": "de"}'},
    ):
        assert client.post("/translate", **way).json() == {"translatedText": "GRÜSSE & 1+1"}, way


def test_a_list_gets_a_list_with_every_place_kept(start):
    client, texts = start(), ["one", "", " two ", "one", "42"]
    expected = {"translatedText": ["ONE", "", " TWO ", "ONE", "42"]}
    assert client.ask(texts).json() == client.post("/translate", data=FIELDS | {"q": texts}).json() == expected
    assert client.ask([]).json() == {"translatedText": []}


def test_auto_detects_each_long_text_and_leaves_the_target_language_alone(two):
    reply = two.ask([ENGLISH, FRENCH, GERMAN], source="auto").json()
    assert reply["translatedText"] == [ENGLISH.upper(), FRENCH.lower(), GERMAN]
    assert [found["language"] for found in reply["detectedLanguage"]] == ["en", "fr", "de"]
    one = two.ask(f"<div class='the best of the boxes'>{FRENCH}</div>", source="auto", format="html").json()
    assert one["detectedLanguage"]["language"] == "fr" and 50 < one["detectedLanguage"]["confidence"] <= 100
    assert two.ask("Hand", source="auto").json()["translatedText"] != "Hand"
    assert two.ask([GERMAN, "Hello"], source="auto").json()["translatedText"][1] != "Hello"


def test_auto_refuses_a_language_that_is_not_offered(start):
    client = start()
    for reply in client.ask(FRENCH, source="auto"), client.ask([ENGLISH, FRENCH], source="auto"):
        assert reply.status_code == 400 and "not offered" in reply.text
    assert all(client.ask(text, source="auto").is_success for text in ("42", "OK", "https://exemple.fr/le/chemin"))


def test_a_language_that_the_identifier_lacks_can_still_be_the_source(start, fake_model):
    client = start(fake_model(directions={"en": ["de"], "qaa": ["de"]}))
    found = client.ask([ENGLISH, "Nakwa tuhiri pelenga ombo sukwari tanehe wulu"], source="auto").json()
    assert [one["language"] for one in found["detectedLanguage"]] == ["en", "qaa"]


def test_alternatives_differ_from_the_translation(start, fake_model):
    client = start(fake_model(lambda *_: ["Ja", "Doch", "Ja", "Wohl", "Klar", "Gern"]))
    assert client.ask("Yes", alternatives=5).json()["alternatives"] == ["Doch", "Wohl", "Klar", "Gern"]
    assert client.ask(["Yes"], alternatives=1).json() == {"translatedText": ["Ja"], "alternatives": [["Doch"]]}
    assert client.ask("<p>Yes</p>", alternatives=1, format="html").json() == {
        "translatedText": "<p>Ja</p>",
        "alternatives": [],
    }


def test_a_fault_is_told_to_the_client(start, fake_model):
    reply = start(fake_model(lambda text, *_: "" if text == "Odd" else text)).ask(["Fine", "Odd"]).json()
    assert reply["warnings"] == [[], ["the model gave nothing usable, so the source was kept"]]


def test_the_best_fitting_model_answers_unless_another_is_named(start, fake_model):
    def saying(word, directions, **more):
        return fake_model(lambda *_: word, word, directions, **more)

    client = start(
        saying("first", {"en": ["pt"]}, untuned=saying("base", {"en": ["pt"]})),
        saying("second", {"en": ["pt", "pt-BR", "zh-Hant"]}),
    )
    for more, word in (
        ({"target": "pt"}, "first"),
        ({"target": "pt-BR"}, "second"),
        ({"target": "pb"}, "second"),
        ({"target": "zt"}, "second"),
        ({"target": "pt", "model": "second"}, "second"),
        ({"target": "pt", "untuned": True}, "base"),
        ({"target": "en"}, "Hello"),
    ):
        assert client.ask("Hello", **more).json() == {"translatedText": word}, more


def test_bad_requests_get_400_and_a_sentence(two):
    for way, message in (
        ({"json": {"source": "en", "target": "de"}}, "missing q parameter"),
        ({"json": FIELDS | {"q": ""}}, "missing q parameter"),
        ({"data": {"q": "Hi", "source": "en"}}, "missing target parameter"),
        ({"json": FIELDS | {"q": [1]}}, "q must be a text"),
        ({"json": FIELDS | {"format": "pdf"}}, "'text' or 'html'"),
        ({"json": FIELDS | {"alternatives": "some"}}, "alternatives is wrong"),
        ({"json": FIELDS | {"alternatives": 11}}, "less than or equal to 10"),
        ({"json": FIELDS | {"target": "fr"}}, "English to French is not supported"),
        ({"json": FIELDS | {"source": "auto", "target": "tr"}}, "Turkish is not supported"),
        ({"json": FIELDS | {"target": "Germn"}}, "did you mean de"),
        ({"json": FIELDS | {"model": "other"}}, "fake, french"),
        ({"json": FIELDS | {"untuned": True}}, "no untuned model"),
        ({"json": ["q"]}, "JSON object"),
        ({"content": '{"q": "cut'}, "JSON object"),
        ({"content": '{"q": "\\ud800", "source": "en", "target": "de"}'}, "UTF-8"),
        ({"content": "q=Gr%FC%DFe&source=en&target=de"}, "UTF-8"),
        ({"content": "rubbish", "headers": {"Content-Type": "multipart/form-data; boundary=x"}}, ""),
    ):
        reply = two.post("/translate", **way)
        assert reply.status_code == 400 and message in reply.json()["error"], (way, reply.text)


def test_the_other_routes_that_clients_call(start):
    client = start(max_characters=500)
    assert client.get("/health").json() == {"status": "ok", "requests": 0}
    settings = client.get("/frontend/settings").json()
    assert (settings["charLimit"], settings["keyRequired"], settings["filesTranslation"]) == (500, False, True)
    assert settings["language"]["target"] == {"code": "de", "name": "German"}
    assert client.post("/languages").json() == client.get("/languages").json()
    for path, status in {"/suggest": 403, "/translate_file": 400, "/health": 405, "/nothing": 404}.items():
        reply = client.post(path)
        assert (reply.status_code, list(reply.json())) == (status, ["error"])
    described = client.get("/openapi.json").json()
    body = described["paths"]["/translate"]["post"]["requestBody"]["content"]["application/json"]["schema"]
    assert body["required"] == ["q", "source", "target"] and client.get("/spec").json() == described
    page = html.unescape(client.get("/docs").text).replace(client.url, "")
    assert 'curl /translate -d q="Good morning." -d source="en" -d target="de"' in page and "//" not in page
    assert '{"translatedText": "Guten Morgen."}' in page and '-F file="@a.docx"' in page


def test_a_memory_answers_and_a_review_says_so(start, fake_model, tmp_path):
    (memory := tmp_path / "memory.tsv").write_text("en\tde\nGood night\tGute Nacht\n")
    client = start(memory=str(memory))
    link = client.send_file("a.po", 'msgid "Good night"\nmsgstr ""\n').json()["translatedFileUrl"]
    assert 'msgstr "Gute Nacht"' in client.get(link).text
    answer = client.ask(["Good night", "Good light"], review=True).json()
    assert answer["translatedText"] == ["Gute Nacht", "GOOD LIGHT"]
    assert answer["review"][0] == {"origin": "memory", "confidence": 100, "flags": [], "suggestions": [], "terms": {}}
    assert answer["review"][1]["suggestions"] == ["90%: Good night → Gute Nacht"]
    with pytest.raises(InputError, match="one direction"):
        Catalogue([fake_model(directions={"en": ["de", "fr"]})]).remember([str(memory)])
