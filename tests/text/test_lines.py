import gzip
import io
import os
import re
import unicodedata
from unittest.mock import patch

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tilmach.base.errors import CorpusError
from tilmach.text import lines
from tilmach.text.lines import lines_of, read_lines, tidy, tidy_all

awkward = st.text("ab ş\u0327\t\r\n\f\x85\u2028\u200c🥲", max_size=30)


@settings(derandomize=True, deadline=None)
@given(awkward, st.integers(1, 9), st.sampled_from(["utf-8", "utf-8-sig", "utf-16"]))
def test_streaming_agrees_with_splitting_the_whole_text(text, block, encoding):
    expected = re.split("\r?\n" if "\n" in text else "\r", text)
    expected = expected if expected[-1] else expected[:-1]
    with patch.object(lines, "_BLOCK_BYTES", block):
        assert list(lines_of(io.BytesIO(text.encode(encoding)), "x", encoding.removesuffix("-sig"))) == expected


@settings(derandomize=True, deadline=None)
@given(st.lists(awkward, max_size=3))
def test_tidying_agrees_with_the_plain_rule(texts):
    plain = [unicodedata.normalize("NFC", re.sub("\r\n|[\r\n\f\x85\u2028]", " ", text).strip()) for text in texts]
    assert tidy_all(texts) == list(map(tidy, texts)) == plain


def test_a_pipe_gives_each_line_as_it_arrives():
    read_end, write_end = os.pipe()
    with os.fdopen(read_end, "rb") as reader, os.fdopen(write_end, "wb", buffering=0) as writer:
        writer.write(b"first\nsec")
        assert next(lines_of(reader, "input")) == "first"


@pytest.mark.parametrize("end", [b"\n", b"\r\n", b"\r"])
def test_bad_bytes_are_located(tmp_path, end):
    (tmp_path / "a.gz").write_bytes(gzip.compress(("çok iyi".encode() + end) * 50_000 + b"\xfe" + end))
    with pytest.raises(CorpusError, match=r"a\.gz, line 50001, .*`encoding`"):
        list(read_lines(tmp_path / "a.gz"))


def test_a_long_file_of_cr_lines_is_not_one_long_line(tmp_path):
    (tmp_path / "a").write_bytes(b"123456789\r" * 300_000)
    assert list(read_lines(tmp_path / "a")) == ["123456789"] * 300_000


@pytest.mark.parametrize(
    ("content", "encoding", "message"),
    [
        (b"a\n" + b"b" * 2_000_001, "utf-8", "line 2, is longer than the limit"),
        (gzip.compress(b"abc\n" * 99)[:-9], "utf-8", "incomplete gzip"),
        (gzip.compress((b"a" * 999 + b"\n") * 9999), "utf-8", "unpacks to over"),
        (b"a", "base64", "unknown"),
        (b"a\nb\n", "utf-16", "line 1"),
    ],
    ids=["long", "cut", "bomb", "codec", "no BOM"],
)
def test_refusals(tmp_path, monkeypatch, content, encoding, message):
    monkeypatch.setattr(lines, "ALWAYS_UNPACKED_BYTES", 1 << 20)
    (tmp_path / "a").write_bytes(content)
    with pytest.raises(CorpusError, match=message):
        list(read_lines(tmp_path / "a", encoding))
