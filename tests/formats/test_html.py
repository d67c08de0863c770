import pytest
from fake_translator import fake_translator
from hypothesis import given, settings
from hypothesis import strategies as st

from tilmach.formats.html import Fragment


def through(source, *model):
    fragment = Fragment(source)
    return fragment.filled(fake_translator(*model).translate(fragment.texts))


@pytest.mark.parametrize(
    ("source", "expected"),
    [
        ('<p class="green">Hello!</p>', '<p class="green">HELLO!</p>'),
        (
            'Click <a href="/a?b=1&amp;c" title="a > b">here</a> now',
            'CLICK <a href="/a?b=1&amp;c" title="A &gt; B">HERE</a> NOW',
        ),
        ("<P>A caf&eacute;\n   &amp; bar, 1 &lt; 2</P>", "<P>A CAFÉ &amp; BAR, 1 &lt; 2</P>"),
        (
            "<style>p {a: b}</style><script>if (a<b) go('<p>')</script>hi",
            "<style>p {a: b}</style><script>if (a<b) go('<p>')</script>HI",
        ),
        (
            "Run <code>make <b>all</b></code> first <!-- soon -->",
            "RUN <code>make <b>all</b></code> FIRST <!-- soon -->",
        ),
        ("<div translate=no><div>a</div>b</div><div>c</div>", "<div translate=no><div>a</div>b</div><div>C</div>"),
        ('Ask <span class="x notranslate">Bob</span> too', 'ASK <span class="x notranslate">Bob</span> TOO'),
        ("<ul>\n  <li>one<li>two<br>three\n</ul>", "<ul>\n  <li>ONE<li>TWO<br>THREE\n</ul>"),
        ("type &lt;m0_1&gt; or <b>not</b>", "TYPE &lt;m0_1&gt; OR <b>NOT</b>"),
        ("<!DOCTYPE html><title>hi</title>", "<!DOCTYPE html><title>HI</title>"),
    ],
)
def test_only_the_words_of_html_are_translated(source, expected):
    assert through(source) == expected


def test_a_sentence_stays_whole_across_its_inline_tags():
    translator = fake_translator()
    translator.translate(Fragment("<p>A <i>very</i>\n big dog.</p>").texts)
    assert translator.searcher.seen == ["A X1 very X2 big dog.", '"very"']


def test_what_the_model_writes_stays_text():
    assert through("<p>Hello</p>", lambda *_: "<img src=x> & more") == "<p>&lt;img src=x&gt; &amp; more</p>"


BITS = [
    "<b>",
    "</b>",
    "<p>",
    "</p>",
    "<br/>",
    "<img src='a'>",
    "<code>",
    "</code>",
    "<!-- c -->",
    "word",
    "&amp;",
    "x y",
    "é",
]


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.sampled_from(BITS), max_size=12).map("".join))
def test_a_model_that_copies_gives_the_same_html_back(source):
    assert through(source, lambda text, *_: text).replace(" ", "") == source.replace(" ", "")
