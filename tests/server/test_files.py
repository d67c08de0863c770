"""`/translate_file` and `/download_file`."""

import gzip
import io
import logging
import struct
import tempfile
import threading
import zipfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, closing
from http.client import HTTPConnection
from urllib.parse import unquote

import docx
import openpyxl
import pytest
from fake_translator import without_notes
from waiting import until

from tilmach.translation.memory import Memory

PO = 'msgid ""\nmsgstr "Content-Type: text/plain; charset=UTF-8\\n"\n\nmsgid "Open"\nmsgstr "{}"\n\n'


def model(text, *_):
    return "" if text == "Odd" else text.upper()


@pytest.fixture(scope="module")
def client(start_shared, fake_model):
    return start_shared(fake_model(model), max_characters=200, max_file_bytes=1_000_000)


@pytest.fixture(autouse=True)
def leaves_no_file(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    yield
    assert not list(tmp_path.iterdir())


def translated(client, *file, **more):
    reply = client.send_file(*file, **more)
    assert reply.is_success, reply.text
    return client.get(reply.json()["translatedFileUrl"])


def packed(content, method=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(file := io.BytesIO(), "w", method) as archive:
        archive.writestr("word/document.xml", content)
    return file.getvalue()


@pytest.mark.parametrize(
    ("name", "content", "more", "expected"),
    [
        ("a.TXT", "Hello\n\nBye\n", {}, "HELLO\n\nBYE\n"),
        ("a.txt", "The children play in the garden.\n", {"source": "auto"}, "THE CHILDREN PLAY IN THE GARDEN.\n"),
        ("a.html", '<html lang="en"><p>Hello</p>', {"target": "de-AT"}, '<html lang="de-AT"><p>HELLO</p>'),
        ("a.srt", "1\n00:00:01,000 --> 00:00:02,000\nHi\n", {}, "1\n00:00:01,000 --> 00:00:02,000\nHI\n"),
        ("a.csv", "id,title,note\nx,Hello,Bye\n", {"columns": "title,note"}, "id,title,note\nx,HELLO,BYE\n"),
        ("a.csv", "text\nHello\n", {"columns": ","}, "text\nHELLO\n"),
        ("a.txt", "Café\n".encode("cp1252"), {"encoding": "cp1252"}, "CAFÉ\n"),
    ],
)
def test_a_file_comes_back_in_its_format(client, name, content, more, expected):
    assert translated(client, name, content, **more).text.lstrip("\ufeff") == expected


def test_a_word_document_comes_back_as_a_download_under_a_safe_name(client):
    (document := docx.Document()).add_paragraph("Hello")
    document.save(file := io.BytesIO())
    reply = translated(client, "../../my résumé.docx", file.getvalue())
    assert docx.Document(io.BytesIO(reply.content)).paragraphs[0].text == "HELLO"
    assert reply.headers["Content-Disposition"] == "attachment; filename*=UTF-8''my_r%C3%A9sum%C3%A9_de.docx"
    assert (reply.headers["Content-Type"], reply.headers["Cache-Control"]) == ("application/octet-stream", "no-store")


def test_a_name_keeps_its_vowel_signs(client):
    assert unquote(client.send_file("हिन्दी.txt", "Hello").json()["translatedFileUrl"]).endswith(".हिन्दी_de.txt")


def test_a_catalogue_leaves_nothing_in_the_cache(client, tmp_path, monkeypatch):
    monkeypatch.setenv("TILMACH_CACHE", str(tmp_path))
    assert "OPEN" in translated(client, "a.po", PO.format("")).text
    assert not list(tmp_path.iterdir())


def test_a_workbook_comes_back(client):
    (workbook := openpyxl.Workbook()).active["A1"], workbook.active["A2"] = "text", "Hello"
    workbook.save(file := io.BytesIO())
    content = translated(client, "a.xlsx", file.getvalue()).content
    assert openpyxl.load_workbook(io.BytesIO(content)).active["A2"].value == "HELLO"


def test_faults_go_to_the_client_and_not_to_the_log(client, caplog, monkeypatch):
    monkeypatch.setattr(logging.getLogger("tilmach"), "propagate", True)
    answer = client.send_file("a.txt", "Fine\nOdd\n", review=True).json()
    assert answer["warnings"] == ["Check line 2: the model gave nothing usable, so the source was kept."]
    assert [(row["place"], row["flags"]) for row in answer["review"]] == [("1", []), ("2", ["empty"])]
    assert "Check line" not in caplog.text


def test_no_client_gets_anothers_file_or_approved_translations(client):
    with ThreadPoolExecutor(6) as pool:
        found = list(pool.map(lambda word: translated(client, "a.txt", f"my {word}\n").text, "uvwxyz"))
    assert found == [f"MY {word}\n" for word in "UVWXYZ"]
    own = translated(client, "a.po", PO.format("Geheim") + 'msgctxt "menu"\nmsgid "Open"\nmsgstr ""\n')
    assert without_notes(own.text).count('msgstr "Geheim"') == 2
    assert "Geheim" not in translated(client, "a.po", PO.format("")).text + client.ask("Open").text
    for guess in "a_de.po", f"{'0' * 32}.a_de.po", "":
        assert client.get(f"/download_file/{guess}").status_code == 404


def test_a_translation_is_kept_only_for_a_time_and_while_there_is_room(client, monkeypatch):
    monkeypatch.setattr("tilmach.server.answering._KEPT_BYTES", 10)
    links = [client.send_file("a.txt", "Hello\n").json()["translatedFileUrl"] for _ in range(2)]
    assert [client.get(link).status_code for link in links] == [404, 200]
    monkeypatch.setattr("tilmach.server.answering._KEPT_SECONDS", 0)
    assert translated(client, "a.txt", "Hello\n").status_code == 404


def test_what_is_too_large_or_unreadable_gets_a_sentence(client):
    large = packed(b" " * 1_000_001)
    understated = large.replace(struct.pack("<I", 1_000_001), struct.pack("<I", 10))
    (sparse := openpyxl.Workbook()).active.append(["text"])
    for row in range(2, 12):
        sparse.active[f"XFD{row}"] = 1
    sparse.save(workbook := io.BytesIO())
    for name, content, status, message in (
        ("a.txt", "a" * 1_000_001, 413, "limit of 1,000,000 bytes"),
        ("a.txt", "a" * 201, 413, "limit of 200 characters"),
        ("a.txt", "\n" * 201, 413, "limit of 200 characters"),
        ("a.docx", large, 413, "unpacked"),
        ("a.xlsx", understated, 413, "unpacked"),
        ("a.xlsx", workbook.getvalue(), 413, "unpacked"),
        ("a.docx", packed(b" ", zipfile.ZIP_BZIP2), 400, "a.docx is compressed"),
        ("a.txt", gzip.compress(b"Hello"), 400, "a.txt is compressed"),
        ("a.docx", "Hello", 400, "a.docx is not a readable Word document"),
        ("mine.txt", b"Caf\xe9", 400, "mine.txt, line 1, is not valid utf-8"),
        ("fr.po", PO.format("Ouvrir"), 400, "fr.po already holds translations into fr"),
        ("a.yaml", "[" * 60 + "]" * 60, 400, "nested too deeply"),
        ("a.pdf", "Hello", 400, "file format not supported"),
    ):
        reply = client.send_file(name, content)
        assert reply.status_code == status and message in reply.json()["error"], reply.text
        assert tempfile.tempdir not in reply.text
    assert "in English already" in client.send_file("a.txt", "Hello", target="en").text
    assert "must be a file" in client.post("/translate_file", data={"file": "a", "source": "en", "target": "de"}).text


def test_a_key_guards_the_upload_and_the_link_follows_a_proxy(start):
    client = start(api_key="key")
    assert client.send_file("a.txt", "Hello").status_code == 403
    client.headers.update({"Host": "mt.example", "X-Forwarded-Proto": "https", "X-Forwarded-Prefix": "/mt"})
    link = client.send_file("a.txt", "Hello", api_key="key").json()["translatedFileUrl"]
    assert link.startswith("https://mt.example/mt/download_file/")


def test_a_client_that_leaves_takes_its_file_along(start, fake_model, tmp_path):
    go, seen = threading.Event(), []

    def stall(text, *_):
        if text.startswith("line"):
            seen.append(text)
            go.wait(60)
        return text

    client, lines = start(fake_model(stall)), "".join(f"line {number}\n" for number in range(50))
    request = client.build_request("POST", "/translate_file?source=en&target=de", files={"file": ("a.txt", lines)})
    with closing(HTTPConnection("127.0.0.1", client.base_url.port)) as connection:
        connection.request("POST", request.url.raw_path.decode(), request.read(), request.headers)
        until(lambda: seen)
    until(lambda: not list(tmp_path.iterdir()))
    go.set()
    assert client.ask("last").is_success and len(seen) < 50


def test_uploads_that_stall_hold_up_no_other(client):
    with ExitStack() as stalled:
        for _ in range(5):
            connection = stalled.enter_context(closing(HTTPConnection("127.0.0.1", client.base_url.port)))
            connection.request("POST", "/translate_file", b"half", {"Content-Length": "8"})
        client.get("/health")
        form = {"source": "en", "target": "de"}
        assert client.post("/translate_file", files={"file": ("a.txt", "Hello")}, data=form, timeout=25).is_success


def test_files_that_wait_count_towards_the_queue(start, fake_model):
    go = threading.Event()
    client = start(fake_model(lambda text, *_: text if text != "wait" or go.wait(60) else ""), max_queue=5)
    with ThreadPoolExecutor(5) as pool:
        waiting = [pool.submit(client.send_file, "a.txt", "wait") for _ in range(5)]
        until(lambda: client.get("/health").json()["requests"] == 5)
        assert client.send_file("a.txt", "Hello").status_code == 429
        go.set()
    assert all(reply.result().is_success for reply in waiting)


def test_the_memory_that_clients_share_is_read_on_one_thread(client, monkeypatch):
    readers = set()
    monkeypatch.setattr(Memory, "recall", lambda *_: readers.add(threading.current_thread()))
    translated(client, "a.po", PO.format(""))
    assert readers == {client.thread}


@pytest.mark.parametrize(
    "content", [r'{"a": "Hi \ud83d"}', r'{"\ud83d": "Hi"}', r'[{"text": "\ud83d"}, {"text": "a"}]']
)
def test_half_of_a_character_is_refused(client, content):
    reply = client.send_file("a.json", content, review=True, source="auto")
    assert reply.status_code == 400 and "line 1, has half of an escaped character" in reply.text
