"""The tutorials' commands, taken from their pages and run as they stand, but for the models and the budget."""

import csv
import json
import random
import re
import shlex
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import httpx
import openpyxl
import polib
import pytest
from fake_translator import fake_translator
from task_standins import mirror_translator, tiny_encoder, toy_examples
from typer.testing import CliRunner

from tilmach.base.progress import log
from tilmach.cli.app import app
from tilmach.server import job as serving
from tilmach.server.running import Server
from tilmach.server.settings import ServerSettings
from tilmach.translation import loading
from tilmach.translation.confidence import GENERAL

PAGES = Path(__file__).parents[1] / "docs" / "tutorials"
BUDGETS = {"--minutes": ["--steps", "2"], "--epochs": ["--epochs", "1"]}
PEOPLE = [("My brother", "Kardeşim", "Mein Bruder"), ("The teacher", "Öğretmen", "Der Lehrer"),
          ("Our neighbour", "Komşumuz", "Unser Nachbar"), ("The child", "Çocuk", "Das Kind")]  # fmt: skip
DEEDS = [("saw", "gördü", "sah"), ("bought", "satın aldı", "kaufte"), ("found", "buldu", "fand"),
         ("painted", "boyadı", "bemalte")]  # fmt: skip
THINGS = [("the door", "kapıyı", "die Tür"), ("the old boat", "eski kayığı", "das alte Boot"),
          ("the table", "masayı", "den Tisch"), ("the red box", "kırmızı kutuyu", "die rote Kiste")]  # fmt: skip


def sentences():
    """In English, Turkish and German."""
    rows = [
        (f"{p[0]} {d[0]} {t[0]}.", f"{p[1]} {t[1]} {d[1]}.", f"{p[2]} {d[2]} {t[2]}.")
        for p in PEOPLE
        for d in DEEDS
        for t in THINGS
    ]
    return random.Random(0).sample(rows, len(rows))


def follow(page, models):
    text = (PAGES / f"{page}.md").read_text("utf-8").replace("\\\n", " ")
    for line in "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).splitlines():
        program, *rest = shlex.split(line)
        assert program == "tilmach"
        arguments, words = [], iter(rest)
        for word in words:
            arguments += BUDGETS[word] if word in BUDGETS and next(words) else [str(models.get(word, word))]
        result = CliRunner().invoke(app, arguments, catch_exceptions=False)
        assert result.exit_code == 0, f"{line}\n{result.output}"


@pytest.fixture(autouse=True)
def _in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    # The command takes over the log, which other tests read.
    for name in "handlers", "propagate", "level":
        monkeypatch.setattr(log, name, getattr(log, name))


def test_the_localiser_gets_a_release_translated(standin):
    def write(name, pairs, folder="project/shop/locale"):
        catalogue = polib.POFile()
        catalogue.extend(polib.POEntry(msgid=english, msgstr=other) for english, other in pairs)
        (path := Path(folder, name)).parent.mkdir(parents=True, exist_ok=True)
        catalogue.save(path)
        return path

    done, empty = [(english, german) for english, _, german in sentences()[:40]], [("Hello, %(name)s!", "")]
    german = write("de/LC_MESSAGES/shop.po", done + empty)
    turkish = write("tr/LC_MESSAGES/shop.po", [sentences()[0][:2], *empty])
    write("shop.pot", [(done[0][0], ""), *empty])
    before = turkish.read_bytes()
    write("de/LC_MESSAGES/shop.po", [("Pay now", "Jetzt zahlen")], "release-1")
    android = '<resources><string name="pay">Pay now</string></resources>'
    files = {"web/en.json": '{"pay": "Pay now"}', "res/values/strings.xml": android, "NEWS.md": "# Pay now\n"}
    for name, text in files.items():
        (path := Path("project", name)).parent.mkdir(parents=True, exist_ok=True)
        path.write_text(text)
    Path("terms.tsv").write_text("basket\tWarenkorb\nShoply\n")

    follow("localiser", {"google-t5/t5-small": standin("t5")})

    *old, new = polib.pofile(german)
    assert [(entry.msgid, entry.msgstr) for entry in old if not entry.fuzzy] == done
    assert new.fuzzy and "%(name)s" in new.msgstr and turkish.read_bytes() == before
    for name in "web/de.json", "res/values-de/strings.xml", "NEWS.de.md":
        assert "Jetzt zahlen" in Path("project", name).read_text()
    assert openpyxl.load_workbook("server.xlsx").active["B2"].value == "Hello, %(name)s!"
    weights = json.loads(Path("runs/de/summary.json").read_bytes())["directions"][0]["confidence"]["weights"]
    assert loading.load_translator("runs/de").confidence_weights == weights != GENERAL
    assert json.loads(Path("runs/de/summary.json").read_bytes())["directions"][0]["data"]["read"] == 41


def test_the_linguist_gets_a_measured_and_served_translator(standin, monkeypatch):
    pytest.importorskip("ctranslate2")
    book = openpyxl.Workbook()
    for row in ["Field season 2"], ["No.", "Turkish", "English translation", "Notes"]:
        book.active.append(row)
    for number, (english, turkish, _) in enumerate(sentences()[:40]):
        book.active.append([number, turkish, english, None if number % 7 else "check with speaker"])
    book.save("sentences.xlsx")
    stories = {turkish: english for english, turkish, _ in sentences()[40:46]}
    Path("stories.txt").write_text("\n".join(stories), "utf-8")
    Path("letter.txt").write_text("Good morning.\n\nThank you.\n")
    # Two updates teach the reverse model nothing, and the filters would drop all that it writes.
    reverse = fake_translator(lambda text, *_: stories[text], source="tr", target="en")
    load = loading.load_translator
    monkeypatch.setattr(
        loading,
        "load_translator",
        lambda model, *pair, **options: reverse if Path(model).name == "reverse" else load(model, *pair, **options),
    )
    more = {english: turkish for english, turkish, _ in sentences()}
    Path("english.txt").write_text("\n".join(list(more)[46:]))
    teacher = fake_translator(lambda text, *_: more[text], source="en", target="tr")
    monkeypatch.setattr("tilmach.distillation.teacher.load_translator", lambda *_, **__: teacher)

    replies, run, listen = [], Server.run, serving.listen

    def answer_once(server, listener):
        def ask():
            try:
                url = f"http://127.0.0.1:{listener.getsockname()[1]}/translate"
                return httpx.post(url, data={"q": "Hi.", "source": "en", "target": "tr"}, timeout=120, trust_env=False)
            finally:
                server.stop()

        with ThreadPoolExecutor() as pool:
            replies.append(pool.submit(ask))
            run(server, listener)

    monkeypatch.setattr(Server, "run", answer_once)
    monkeypatch.setattr(serving, "listen", lambda _: listen(ServerSettings(port=0)))

    follow("linguist", {"google-t5/t5-small": standin("t5")})

    assert len(Path("pairs.tsv").read_text("utf-8").splitlines()) == 41
    report = Path("runs/en-tr/report.html").read_text("utf-8")
    assert all(part in report for part in ("Typical sentences", "The reverse model of", next(iter(stories))))
    assert [bool(line) for line in Path("letter.tr.txt").read_text("utf-8").splitlines()] == [True, False, True]
    assert Path("en-tr-ct2/translate.py").exists() and replies[0].result().json()["translatedText"]
    assert "of the teacher's BLEU" in Path("runs/en-tr-small/report.md").read_text("utf-8")


def test_the_engineer_gets_a_verdict(tmp_path, monkeypatch):
    rows = [(n, example.texts[0][::-1], example.label) for n, example in enumerate(toy_examples("sentiment", 60))]
    with Path("reviews.csv").open("w", newline="") as file:
        csv.writer(file, delimiter=";").writerows([("Nr", "Kommentar", "Bewertung"), *rows])
    Path("new.txt").write_text("doog saw yad eht\n")
    monkeypatch.setattr(loading, "load_translator", lambda *_, **__: mirror_translator())
    encoder = tiny_encoder("bert", tmp_path / "encoder")

    follow("engineer", dict.fromkeys(("google-bert/bert-base-german-cased", "google-bert/bert-base-cased"), encoder))

    comparison = json.loads(Path("study/de-sentiment/comparison.json").read_bytes())
    assert [arm["name"] for arm in comparison["arms"]] == ["native", "translated"]
    assert Path("study/report.html").exists()
    assert json.loads(Path("labels.jsonl").read_bytes())["translation"] == ["the day was good"]
    assert Path("reviews.en.csv").read_text().splitlines()[1] == f"0;{rows[0][1][::-1]};{rows[0][2]}"


def test_the_pages_links_lead_somewhere():
    for page in PAGES.glob("*.md"):
        for link in re.findall(r"\]\(([^)#]+)", page.read_text("utf-8")):
            assert (PAGES / link).exists(), f"{page.name} links to {link}"
