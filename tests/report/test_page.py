from browser import open_browser, open_page
from hypothesis import given, settings
from hypothesis import strategies as st
from lxml import html
from markdown_it import MarkdownIt

from tilmach.report.page import Page, Section
from tilmach.report.plots import Axis, Plot, Point, Series
from tilmach.report.run import write_run_report
from tilmach.report.sentences import mark_differences
from tilmach.report.study import write_study_report
from tilmach.report.tables import Table, TextCell
from tilmach.text.languages import parse_language

quick = settings(derandomize=True, deadline=None, max_examples=60)


def marked(first, second, reference, language):
    texts = mark_differences(first, second, reference, parse_language(language))
    return [[span for span in cell.spans if span.mark] for cell in texts]


def test_differences_are_whole_words_or_in_unspaced_scripts_whole_letters():
    assert marked("Su soğuk.", "Işık soğuk.", "ışık", "tr") == [[("Su", "other")], [("Işık", "good")]]
    assert marked("હું શાળાએ જાઉં", "હું શાળામાં જાઉં", "", "gu") == [[("શાળાએ", "other")], [("શાળામાં", "other")]]
    assert marked("من می‌روم", "من می‌آیم", "", "fa")[1] == [("می‌آیم", "other")]
    assert marked("我喜欢猫", "我喜欢狗", "狗", "zh") == [[("猫", "other")], [("狗", "good")]]
    assert marked("ฉันกิน", "ฉันกีน", "", "th")[1] == [("กี", "other")]


@quick
@given(st.text(), st.text())
def test_marking_loses_nothing(first, second):
    texts = mark_differences(first, second, "", parse_language("en"))
    assert ["".join(span.text for span in cell.spans) for cell in texts] == [first, second]


@quick
@given(st.text("ab <>|*_`[]()!\\&#;~$\n:-", max_size=20))
def test_a_cell_stays_text_in_markdown(text):
    markdown = Table("", ["a", "b"], [[TextCell(text), 1]]).to_markdown()
    cells = html.fromstring(MarkdownIt().enable(["table", "strikethrough"]).render(markdown)).findall(".//td")
    assert [(cell.text or "", len(cell)) for cell in cells] == [(" ".join(text.split()), 0), ("1", 0)]


@quick
@given(st.lists(st.integers(-(10**6), 10**12).map(lambda n: n / 1000), max_size=4), st.booleans())
def test_an_axis_holds_its_values_and_a_few_ticks(values, log):
    axis = Axis(values, 0, 100, log)
    assert all(0 <= place <= 100 for place in [*map(axis, values), *(place for place, _ in axis.ticks)])
    assert 2 <= len(axis.ticks) <= 17


def test_a_trifling_gap_is_drawn_small_on_an_axis_from_zero():
    plot = Plot("", "", [Series("a", [Point(23, 60.94)]), Series("b", [Point(27, 60.95)])], x_from_zero=True)
    assert abs(plot.y(60.94) - plot.y(60.95)) < 1 and plot.x.ticks[0][1] == "0"


def test_an_arm_keeps_its_colour_and_its_error_bar_shows():
    a, b = (Series(name, [Point(x, y, (0, 3)) for x in (1, 100)]) for name, y in (("a", 1), ("b", 2)))
    plots = [Plot("", "Pairs", [a, b], log_x=True), Plot("", "Pairs", [b])]
    first, second = html.fromstring(Page("", "", [Section("", plots)]).to_html()).findall(".//figure")
    assert first.findall(".//g")[1].get("class") == second.find(".//g").get("class")
    assert len({bar.get("d").split()[0] for bar in first.findall(".//g/path")}) == 4
    assert "logarithmic" in first.text_content() and "logarithmic" not in second.text_content()


def test_in_a_browser_text_stays_text_reads_the_right_way_and_fits_a_phone(run, study, markup):
    files = [write_run_report(run), write_study_report(study("methods"))]
    with open_browser() as browser:
        for file in files:
            with open_page("about:blank", 360, 740, browser) as page:
                requests = []
                page.on("request", lambda request, seen=requests: seen.append(request.url))
                page.goto(file.as_uri())
                page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
                assert requests == [file.as_uri()]
                assert page.title().startswith("English to Arabic")
                assert page.locator("script, img").count() == 0
                assert page.locator("#verdict").bounding_box()["y"] < 300
                assert page.evaluate("document.documentElement.scrollWidth") == 360
                assert not page.evaluate(
                    "[...document.querySelectorAll('.scroll')].some(each => each.scrollWidth > each.clientWidth)"
                )
                assert markup in page.locator(".sentence[lang=ar]").all_inner_texts()
                # The sentence opens with a Latin word, which must still stand on the right.
                sentence = page.locator(".sentence:has(mark)", has_text="iPhone هو").first
                edges = [mark.bounding_box()["x"] for mark in sentence.locator("mark").all()[:2]]
                assert sentence.get_attribute("dir") == "rtl" and edges[0] > edges[1]
