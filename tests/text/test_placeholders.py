import re
from itertools import pairwise

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilmach.text.placeholders import _PLACEHOLDER, _START, find_placeholders, find_spans

PLACEHOLDERS = r"""
%s %d %5.2f %-10s %lu %1$s %(name)s %(n)03d %@ %% %H %PRODUCTNAME %count% %{n} %<n>d %1 $1 $HOME $(ARG1) ${x}
{} {0} {name} {a.b!r:>10} {x:{width}} {{n}} {{{raw}}} <b> </b> <br/> <0> </s> <pad> <extra_id_0> [b] {\an8}
&amp; &#39; &#x1F600; https://example.org/a_(b)?id=7&x=~a www.example.org me.you+x@example.co.uk `code` \n
""".split()  # noqa: SIM905
SPACED = ["{{ n }}", "{% if a %}", "{ $name }", "{n, number, integer}", '<a href="a>b" c=1>', "<!-- a -->"]


@pytest.mark.parametrize("placeholder", PLACEHOLDERS + SPACED)
def test_each_kind_is_found_whole(placeholder):
    assert find_placeholders(f"See ({placeholder}), or {placeholder}.") == [placeholder] * 2


@pytest.mark.parametrize(
    "text",
    [
        "50% of us, 100 % sure, 5%off, 20%-30%",
        "eine 50%ige Lösung",
        "%50'si ve %5 artış, %20den fazla",
        "It cost $20, or $5 million, or $1.50, or US$5.",
        "a < b and c > d, I <3 you",
        "AT&T and R&D; @anna [sic] {not a field}",
        "Open `file' or `other'",
    ],
)
def test_ordinary_text_has_none(text):
    assert find_placeholders(text) == []


def test_the_words_of_a_choice_are_text_and_its_branches_may_differ():
    english = "{n, plural, one {# file of {who}} other {# files}} left"
    assert find_placeholders(english) == ["{n, plural,", "#", "{who}", "#"]
    spans = find_spans(english)
    between = [english[left.end : right.start] for left, right in pairwise(spans)]
    assert [text for text in between if text] == [" file of ", " files"]
    assert find_placeholders("{{PLURAL:$1|a|b}} | c") == find_placeholders("{{PLURAL:$1|a|b|c}}")


@settings(derandomize=True, deadline=None)
@given(st.lists(st.sampled_from([*PLACEHOLDERS, *"{}%<>|# a", "{n, plural, one {", "{{plural:1|"])))
def test_spans_are_ordered_and_never_overlap(parts):
    spans = find_spans("".join(parts))
    assert all(start < end for start, end, _ in spans)
    assert all(left.end <= right.start for left, right in pairwise(spans))


@settings(derandomize=True, deadline=None, max_examples=500)
@given(st.lists(st.sampled_from([*PLACEHOLDERS, *SPACED, *"aZ9é中_.+-@: \n\x01\x1c\x1f", "mailto:", "git+ssh://"])))
def test_looking_only_where_one_can_start_finds_the_same(parts):
    plain, text = re.compile(_PLACEHOLDER.pattern.replace(_START, ""), re.VERBOSE), "".join(parts)
    assert plain.pattern != _PLACEHOLDER.pattern
    fast, slow = ([(each.span(), each.lastgroup) for each in kind.finditer(text)] for kind in (_PLACEHOLDER, plain))
    assert fast == slow
