"""Markdown, HTML, DOCX, subtitles and USFM. Other people's parsers read what we write."""

import random
import re
import zipfile
from pathlib import Path

import docx
import pytest
import srt
import usfmtc
import webvtt
import yaml
from docx.oxml import parse_xml
from docx.oxml.ns import nsdecls
from fake_translator import fake_translator, shout
from lxml import html
from markdown_it import MarkdownIt

from tilmach import translate
from tilmach.base.errors import CorpusError
from tilmach.corpus.reading import open_corpus
from tilmach.formats.pairs import Pair
from tilmach.text.languages import parse_language
from tilmach.translation.documents import open_document

FAULTS = Path(__file__).parents[1] / "faults"
MARK = re.compile(r"(</?g+\d+>|<x+\d+/>|\{x+\d+\})")
MARKDOWN = MarkdownIt("commonmark").enable(["table", "strikethrough"])
HOSTILE = "1. <b>a</b> *b* _c_ [d](e) `f` | &amp; \"g\" 'h' # ~~i~~"


def saved(path, text):
    path.write_bytes(text.encode())
    return path


def translated(path, model=shout, **direction):
    translate(fake_translator(model, **direction), path, output=(out := path.with_stem("out")))
    return out


def through(path, text, model=shout, **direction):
    return translated(saved(path, text), model, **direction).read_bytes().decode()


def texts(path):
    return [unit.text for unit in open_document(path).units()]


def rewritten(path, change):
    """Without a translator, whose guards would mend what the format has to."""
    document = open_document(path)
    document.write((change(unit.text) for unit in document.units()), out := path.with_stem("out"))
    return out


def upper(text):
    return "".join(bit if MARK.fullmatch(bit) else bit.upper() for bit in MARK.split(text))


def rows(first, second):
    return list(open_corpus(f"{first},{second}", parse_language("en"), parse_language("de")).rows())


def pairs(first, second):
    return [(row.source, row.target) for row in rows(first, second) if isinstance(row, Pair)]


def cues(*speeches, gap=0):
    times = [(2 * n + gap * n, 2 * n + gap * n + 2) for n in range(len(speeches))]
    return "".join(
        f"{n + 1}\n00:00:{a:02}.000 --> 00:00:{b:02}.000\n{speech}\n\n"
        for n, ((a, b), speech) in enumerate(zip(times, speeches, strict=True))
    )


def run(text, properties=""):
    return f'<w:r><w:rPr>{properties}</w:rPr><w:t xml:space="preserve">{text}</w:t></w:r>'


def field(code, result):
    begin, separate, end = (f'<w:r><w:fldChar w:fldCharType="{s}"/></w:r>' for s in ("begin", "separate", "end"))
    return f"{begin}<w:r><w:instrText>{code}</w:instrText></w:r>{separate}{run(result)}{end}"


def word_file(path, *paragraphs, **parts):
    """Far quicker than python-docx's template, and enough for it to open."""
    kind, schemas = "application/vnd.openxmlformats-", "http://schemas.openxmlformats.org"
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr(
            "[Content_Types].xml",
            f'<Types xmlns="{schemas}/package/2006/content-types"><Override PartName="/word/document.xml" '
            f'ContentType="{kind}officedocument.wordprocessingml.document.main+xml"/></Types>',
        )
        archive.writestr(
            "_rels/.rels",
            f'<Relationships xmlns="{schemas}/package/2006/relationships"><Relationship Id="r1" '
            f'Type="{schemas}/officeDocument/2006/relationships/officeDocument" Target="word/document.xml"/>'
            "</Relationships>",
        )
        body = "".join(f"<w:p>{paragraph}</w:p>" for paragraph in paragraphs)
        archive.writestr("word/document.xml", f"<w:document {nsdecls('w')}><w:body>{body}</w:body></w:document>")
        for name, text in parts.items():
            archive.writestr(f"word/{name}.xml", f"<w:{name} {nsdecls('w')}>{text}</w:{name}>")
    return path


@pytest.mark.parametrize(
    ("name", "changed"),
    [
        (
            "structured.html",
            ["Our small shop", "Write to us", "Contact us", "Type ", " to start. ", " is our name."],
        ),
        ("structured.vtt", ["The water is cold."]),
        (
            "structured.usfm",
            [
                *("The farmer and the field", "A farmer went out to his field.", "He worked until the evening."),
                *("Or until night", "The sun was hot"),
            ],
        ),
        (
            "speakers.srt",
            [
                *("No.", "Then we have to walk all the way to the station.", "phone rings"),
                "I think that someone is trying to call you again.",
            ],
        ),
    ],
)
def test_only_the_words_change(name, changed, tmp_path):
    expected = source = (FAULTS / name).read_text()
    for words in changed:
        expected = expected.replace(words, words.upper())
    expected = expected.replace("We sell fresh bread\n     every morning.", "WE SELL FRESH BREAD EVERY MORNING.")
    assert through(tmp_path / name, source) == expected.replace('lang="en"', 'lang="de"')


def test_markdown_keeps_its_code_keys_and_addresses(tmp_path):
    source = (FAULTS / "structured.md").read_text()
    result = through(tmp_path / "a.md", source)
    assert yaml.safe_load(result.split("---")[1]) == {"title": "GETTING STARTED", "layout": "default"}
    before, after = (html.fromstring(MARKDOWN.render(text)) for text in (source, result))
    for old, new in list(zip(before.iter(), after.iter(), strict=True))[3:]:
        assert (old.tag, old.get("href"), old.get("src")) == (new.tag, new.get("href"), new.get("src"))
        assert new.text == old.text if old.tag == "code" else not re.search("[a-w]", new.text or "")
    for part in '"THE GUIDE")', "[OLD NOTES][notes]", "\n    - OPEN", "- [x] READ", "![A RED HOUSE]", "FOOTNOTE.[^1]":
        assert part in result


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ("> one\r\n> two *x\r\n> y*  \r\n> three", "> ONE TWO *X Y*  \r\n> THREE"),
        ("`a`  \nsee [home] or [home][]\n\n[home]: /h", "`a`  \nSEE [HOME][home] OR [HOME][home]\n\n[home]: /h"),
        ("a | b\n-|-\nc \\| d | `e\\|f` g", "A | B\n-|-\nC \\| D | `e\\|f` G"),
        ("see http://a.b/c_d_~e, $x_i$ and :tada: {#top}", "SEE http://a.b/c_d_~e, $x_i$ AND :tada: {#top}"),
        ("> [!NOTE]\n> wow!!! nice\n\n:::tip\nrest\n:::", "> [!NOTE]\n> WOW!!! NICE\n\n:::tip\nREST\n:::"),
        ("[^a]: ibid\n[^b]: there", "[^a]: IBID\n[^b]: THERE"),
        (
            "<div translate=no>\n\nkept\n\n</div>\n\na <kbd>b</kbd>",
            "<div translate=no>\n\nkept\n\n</div>\n\nA <kbd>b</kbd>",
        ),
        ("\xa0\nword\n\n+++\n", "\xa0\nWORD\n\n+++\n"),
        ("+++\ntitle = 'a'\n+++\n# 1. b #", "+++\ntitle = 'a'\n+++\n# 1. B #"),
    ],
)
def test_markdown_as_sites_write_it(source, expected, tmp_path):
    assert rewritten(saved(tmp_path / "a.md", source), upper).read_bytes().decode() == expected


def test_emphasis_that_lands_inside_a_word_is_written_as_tags(tmp_path):
    out = rewritten(saved(tmp_path / "a.md", "a _red_ door"), lambda _: "bir <g1>kırmızı</g1>kapı")
    assert MARKDOWN.renderInline(out.read_text()) == "bir <em>kırmızı</em>kapı"


def test_what_the_model_writes_stays_text_in_markdown(tmp_path):
    source = '---\ntitle: a\n---\n# a\n\na\n\n- a\n\n|a|\n|-|\n\n[`x`](u "a")'
    _, front, body = rewritten(saved(tmp_path / "a.md", source), lambda _: HOSTILE).read_text().split("---")
    page = html.fromstring(MARKDOWN.render(body))
    shown = [page.find(f".//{tag}").text for tag in ("h1", "p", "li", "th")]
    assert {yaml.safe_load(front)["title"], *shown, page.find(".//a").get("title")} == {HOSTILE}


def test_what_the_model_writes_stays_text_elsewhere(tmp_path):
    def hostile(name, source, text=HOSTILE):
        return rewritten(saved(tmp_path / name, source), lambda _: text)

    page = html.fromstring(hostile("a.html", "<p title='a' alt=a>a</p>").read_text())
    assert {page.text, page.get("title"), page.get("alt")} == {HOSTILE}
    (cue,) = webvtt.read(hostile("a.vtt", "WEBVTT\n\n" + cues("a"), "<i>a\n\n--> &"))
    assert cue.raw_text == "&lt;i&gt;a → &amp;"
    (cue,) = srt.parse(hostile("a.srt", cues("a"), "<i>a\n\n{\\an8}").read_text())
    assert cue.content == "‹i›a ‹\\an8›"
    book = usfmtc.readFile(str(hostile("a.usfm", "\\id MAT\n\\c 1\n\\p\n\\v 1 a", "a \\v 2 b|c")))
    assert [verse.tail.strip() for verse in book.getroot().iter("verse")] == ["a ⧵v 2 b∣c"]
    out = rewritten(word_file(tmp_path / "a.docx", run("a")), lambda _: HOSTILE + "\x07")
    assert [paragraph.text for paragraph in docx.Document(out).paragraphs] == [HOSTILE]


@pytest.mark.parametrize("broken", ["no marks", "</g1>turned<g1>", "<g1>a</g1> <g1>twice</g1>"])
def test_markup_survives_a_translation_that_spoils_its_marks(broken, tmp_path, caplog):
    out = rewritten(saved(tmp_path / "a.html", "<p>a <a href=x>b</a> c</p>"), lambda _: broken)
    assert out.read_text() == f"<p>{MARK.sub('', broken)}<a href=x></a></p>"
    assert "lost its words" in caplog.text


def test_a_page_states_its_new_language_and_encoding(tmp_path):
    source = '<html class=a><meta charset="iso-8859-1"><meta name=description content="a shop"><img alt="a cat">'
    assert through(tmp_path / "a.html", source, target="ar") == (
        '<html lang="ar" dir="rtl" class=a><meta charset="utf-8"><meta name=description content="A SHOP">'
        '<img alt="A CAT">'
    )


def test_a_menu_is_no_sentence_and_a_refusal_ends_with_its_element(tmp_path):
    source = (
        "<a href=a>Home</a> | <a href=b>Shop</a><ul><li translate=no>A<ul><li>B</ul><li>C</ul><p translate=no>D<p>E"
    )
    assert texts(saved(tmp_path / "a.html", source)) == ["Home", "Shop", "C", "E"]


def test_bold_and_links_stay_with_their_words_in_word(tmp_path):
    bold = run("re", "<w:b/>") + '<w:proofErr w:type="spellEnd"/>' + run("d", '<w:b/><w:lang w:val="en-GB"/>')
    link = f'<w:hyperlink w:anchor="top">{run("door", "<w:u/>")}</w:hyperlink>'
    path = word_file(
        tmp_path / "a.docx", run("the ") + bold + run(" and tall ") + link + run(", page ") + field("PAGE", "3")
    )
    assert texts(path) == ["the <g1>red</g1> and tall <g2><g3>door</g3></g2>, page {x4}"]
    out = rewritten(path, lambda _: "{x4}: la <g2><g3>porte</g3></g2> haute et <g1>rouge</g1>")
    (paragraph,) = docx.Document(out).paragraphs
    assert paragraph.text == "3: la porte haute et rouge"
    assert [each.text for each in paragraph.runs if each.bold] == ["rouge"]
    assert [(each.text, each.fragment) for each in paragraph.hyperlinks] == [("porte", "top")]


def test_tables_headers_footnotes_and_text_boxes_are_translated(tmp_path):
    document = docx.Document()
    document.add_table(1, 1).cell(0, 0).text = "cell"
    document.sections[0].header.paragraphs[0].text = "head\tof page"
    box = f"<w:r {nsdecls('w')}><w:pict><w:txbxContent><w:p>{run('box')}</w:p></w:txbxContent></w:pict></w:r>"
    document.add_paragraph("body")._p.append(parse_xml(box))
    document.save(path := tmp_path / "a.docx")
    result = docx.Document(out := translated(path))
    assert [each.text for each in result.element.iter("{*}t")] == ["CELL", "BODY", "BOX"]
    assert result.sections[0].header.paragraphs[0].text == "HEAD\tOF PAGE"
    assert result.styles.element.xpath("//w:lang/@w:val") == ["de"]
    old, new = zipfile.ZipFile(path), zipfile.ZipFile(out)
    changed = {name for name in old.namelist() if old.read(name) != new.read(name)}
    assert changed == {"word/document.xml", "word/header1.xml", "word/styles.xml"}
    note = f"<w:footnote><w:p><w:r><w:footnoteRef/></w:r>{run(' note')}</w:p></w:footnote>"
    assert texts(translated(word_file(path, run("see ") + field("HYPERLINK x", "this"), footnotes=note))) == [
        "SEE <g1>THIS</g1>",
        "NOTE",
    ]


def test_files_that_are_damaged_or_too_large_are_refused(tmp_path, monkeypatch):
    for name, text, message in [
        ("a.docx", "text", "not a readable Word"),
        ("a.usfm", "\\lx word", "line 1, should name the book"),
        ("a.vtt", cues("a"), "line 1, should be WEBVTT"),
        ("a.vtt", "WEBVTT\n\n00:01.000 --> 00.02\na", "line 3, should be a timing"),
    ]:
        with pytest.raises(CorpusError, match=message):
            open_document(saved(tmp_path / name, text))
    monkeypatch.setattr("tilmach.formats.prose.MAX_PROSE_SIZE", 5000)
    for path in word_file(tmp_path / "a.docx", run("a" * 5000)), saved(tmp_path / "a.md", "a" * 5001):
        with pytest.raises(CorpusError, match="past the limit"):
            open_document(path)
    monkeypatch.setattr("tilmach.text.lines.ALWAYS_UNPACKED_BYTES", 0)
    with pytest.raises(CorpusError, match="unpacks to over"):
        open_document(word_file(tmp_path / "a.docx", run("a"), styles=" " * 10**6))


def test_speakers_sounds_and_songs_are_apart_and_sentences_whole(tmp_path):
    speeches = (
        "<i>When we came\nto the town,</i>",
        "<i>it was dark.</i>",
        "- (sighs) Well\n- TOM: No.",
        "♪ la la ♪\n♪ lo",
    )
    path = saved(tmp_path / "a.srt", cues(*speeches))
    assert texts(path) == ["When we came to the town, it was dark.", "sighs", "Well", "No.", "la la", "lo"]
    out = rewritten(path, lambda text: "Als wir in die Stadt kamen, war es dunkel." if "town" in text else text.upper())
    expected = "<i>Als wir in die\nStadt kamen,</i>", "<i>war es dunkel.</i>", *map(str.upper, speeches[2:])
    assert out.read_text() == cues(*expected)
    assert len(texts(saved(path, cues("When we came", "it was dark.", gap=5)))) == 2


@pytest.mark.parametrize(
    ("translation", "expected"), [("Ja", ["Ja", "Ja"]), ("我们来了，天黑了", ["我们来了，", "天黑了"])]
)
def test_no_cue_is_left_empty(translation, expected, tmp_path):
    out = rewritten(
        saved(tmp_path / "a.vtt", "WEBVTT\n\n" + cues("We came and", "it was dark.")), lambda _: translation
    )
    assert [cue.text for cue in webvtt.read(out)] == expected


def test_webvtt_pairs_by_time_without_its_markup(tmp_path):
    first = saved(tmp_path / "a.vtt", "WEBVTT\n\nNOTE a\n\nintro\n00:00.000 --> 00:02.000\n<v Al>Salt &amp; oil\n")
    assert pairs(first, saved(tmp_path / "b.srt", cues("Salz und Öl"))) == [("Salt & oil", "Salz und Öl")]


def test_documents_pair_up_only_if_they_are_built_alike(tmp_path):
    first = saved(tmp_path / "a.md", "# Tea\n\nRun `make` **now**.\n\n- Hot")
    second = saved(tmp_path / "b.md", "Tee\n===\nJetzt `make`\nstarten.\n\n* Heiß")
    assert pairs(first, second) == [("Tea", "Tee"), ("Run make now.", "Jetzt make starten."), ("Hot", "Heiß")]
    with pytest.raises(CorpusError, match=r"line 5, and .* line 5, differ in structure.*tilmach align"):
        pairs(first, saved(second, "# Tee\n\nJetzt.\n\nHeiß"))
    short, long = "<p>" + "word " * 5, "<p>" + "word " * 80
    with pytest.raises(CorpusError, match="differ in length"):
        pairs(saved(tmp_path / "a.html", short + long), saved(tmp_path / "b.html", long + short))
    documents = (
        word_file(tmp_path / "a.docx", run("Tea"), ""),
        word_file(tmp_path / "b.docx", run("T") + run("ee", "<w:b/>")),
    )
    assert pairs(*documents) == [("Tea", "Tee")]


def test_verses_pair_up_with_ranges_and_without_notes_or_headings(tmp_path):
    english = (
        '\\id PSA\n\\c 1\n\\s Head\n\\p \\v 1 \\w One|strong="H1"\\w*\\f + \\fr 1:1 \\ft Note\\f*\n\\q1 more\n'
        "\\v 2 Two \\v 3a \\nd Three\\nd*\n\\s Head\n\\p \\v 3b too \\v 4 Four \\v 5 \\v 6 Six\n\\c 2 \\v 1 Title"
    )
    german = "\\id PSA\n\\c 1\n\\v 1 Eins\n\\v 2-3 Zwei drei\n\\v 4-5 Vier fünf\n\\v 6 Sechs\n\\c 2\n\\v 1 A\n\\v 2 B"
    files = saved(tmp_path / "a.usfm", english), saved(tmp_path / "b.SFM", german)
    assert pairs(*files) == [("One more", "Eins"), ("Two Three too", "Zwei drei"), ("Six", "Sechs")]
    reasons = [row.reason for row in rows(*files) if not isinstance(row, Pair)]
    assert reasons == ["verse missing on one side", *["verses numbered differently"] * 2]
    with pytest.raises(CorpusError, match="no chapter of a book in common"):
        pairs(files[0], saved(files[1], german.replace("PSA", "JOB")))


def test_plain_text_keeps_its_indentation(tmp_path):
    assert through(tmp_path / "a.txt", "one\n    two\n\t- three\n  \n") == "ONE\n    TWO\n\t- THREE\n\n"


WORDS = ["word", "two words", "é", " ", " ", ". ", "&amp;", "\n", "\n\n", "\r\n", "7"]
BITS = {
    ".md": [
        *("*", "**", "_", "`", "[", "](u)", '](u "t")', "![", "> ", "- ", "# ", "|", "\n-|-\n", "  \n", "\\", "\t"),
        *("<b>", "</b>", "<div>", "~~", "    ", "[r]", "\n\n[r]: u\n", "\n```\n", "<g1>", "\xa0"),
    ],
    ".html": ["<p>", "</p>", "<b>", "</b>", "<a href=x>", "</a>", "<img alt='a b'>", "<code>", "</code>", "<", "{x1}"],
    ".vtt": ["<i>", "</i>", "<v Al>", "- ", "[", "]", "(", ")", "♪", "AL: ", *["\n\n00:01.000 --> 00:01.200\n"] * 4],
    ".usfm": ["\\p ", "\\v 1 ", "\\q1", "\\nd ", "\\nd*", "\\f + \\ft ", "\\f*", '\\w a|x-a="b"\\w*', "~", "\\ts\\*"],
    ".docx": [
        *(run("word "), run("é", "<w:b/>"), run(" "), run("7"), "<w:r><w:tab/><w:t>a</w:t><w:br/></w:r>", "<w:r/>"),
        *(f"<w:hyperlink>{run('link')}</w:hyperlink>", field("PAGE", "2"), field("HYPERLINK", "there")),
        *('<w:bookmarkStart w:id="1"/>', "</w:p><w:p>", '<w:r><w:br w:type="page"/></w:r>'),
    ],
}
STARTS = {".vtt": "WEBVTT\n\n00:00.000 --> 00:01.000\n", ".usfm": "\\id MAT\n\\c 1\n\\p "}


def seen_by_a_reader(path):
    """The letters and their order, by another parser."""
    if path.suffix == ".docx":
        text = "".join(paragraph.text for paragraph in docx.Document(path).paragraphs)
    elif path.suffix == ".md":
        text = html.fromstring(f"<div>{MARKDOWN.render(path.read_text())}</div>").text_content()
    else:
        text = "".join(unit.text for unit in open_document(path).plain_units())
    return "".join(filter(str.isalpha, text)).lower()


@pytest.mark.parametrize("suffix", BITS)
def test_the_same_texts_give_the_same_bytes_and_others_lose_no_letter(suffix, tmp_path, count=120):
    path, generator = tmp_path / f"a{suffix}", random.Random(suffix)
    for _ in range(count):
        text = "".join(generator.choices(BITS[suffix] + WORDS * 2 * (suffix != ".docx"), k=generator.randrange(16)))
        word_file(path, text) if suffix == ".docx" else saved(path, STARTS.get(suffix, "") + text)
        assert rewritten(path, str).read_bytes() == path.read_bytes(), text
        out = rewritten(path, lambda text: text.replace("word", "wOrd"))
        assert seen_by_a_reader(out) == seen_by_a_reader(path), text


@pytest.mark.parametrize("head", ["!!! note", '???+ tip "Title"', '=== "Tab"', "[^1]: 1."])
def test_what_is_indented_under_a_notice_or_footnote_is_text(tmp_path, head):
    text = head + "\n\n    {}\n\n        code\n\n    - {}\n\n{}\n\n    code\n\n" + head + "\n\n        code\n"
    assert through(tmp_path / "a.md", text.format(*"abc")) == text.format(*"ABC")


def test_a_link_to_a_heading_still_finds_it(tmp_path):
    text = "[1](#whats-new) [2](#caf%C3%A9)\n\n# What's *new*?\n\nCafé\n---\n\n## Other\n"
    page = html.fromstring(MARKDOWN.render(through(tmp_path / "a.md", text)))
    anchors = {each.get("id"): each.getparent().text_content() for each in page.iterfind(".//a[@id]")}
    assert anchors == {"whats-new": "WHAT'S NEW?", "caf%C3%A9": "CAFÉ"}


@pytest.mark.parametrize(("depth", "title"), [(50, "HI"), (60, "hi")])
def test_front_matter_that_is_nested_too_deeply_stays_as_it_is(tmp_path, depth, title):
    text = "---\ntitle: {}\nlist: " + "[" * depth + "]" * depth + "\n---\n{}\n"
    assert through(tmp_path / "a.md", text.format("hi", "bye")).replace('"', "") == text.format(title, "BYE")


def test_a_word_document_takes_the_targets_direction_of_writing(tmp_path):
    def switches(path):
        body = docx.Document(path).element.body
        runs = {run.text: bool(run.xpath("w:rPr/w:rtl")) for run in body.xpath("//w:r") if run.text.strip()}
        return len(body.xpath("//w:pPr/w:bidi")), len(body.xpath("//w:bidiVisual")), runs

    document = docx.Document()
    document.add_paragraph(style="List Bullet").add_run("Peace").bold = True
    document.add_table(1, 1).cell(0, 0).text = "Linux"
    document.paragraphs[0].alignment = 1
    document.save(english := tmp_path / "a.docx")
    hebrew = translated(english, lambda text, *_: text.replace("Peace", "שלום"), target="he").rename(
        tmp_path / "b.docx"
    )
    assert switches(hebrew) == (2, 1, {"שלום": True, "Linux": False})
    first = docx.Document(hebrew).paragraphs[0]
    assert first.runs[0].font.cs_bold and [each.tag.split("}")[1] for each in first._p.pPr] == ["pStyle", "bidi", "jc"]
    back = translated(hebrew, lambda text, *_: text.replace("שלום", "Peace"), source="he", target="en")
    assert switches(back) == (0, 0, {"Peace": False, "Linux": False})


def test_webvtt_states_its_new_language(tmp_path):
    text = "WEBVTT\nKind: captions\nLanguage: en-GB\n\n" + cues("Language: none.")
    assert through(tmp_path / "a.vtt", text, lambda text, *_: text) == text.replace("en-GB", "de")
