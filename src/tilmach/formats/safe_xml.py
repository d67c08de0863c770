"""XML from strangers: no external entities, no DTD, no network, and limits on depth and size."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from lxml import etree

from tilmach.errors import CorpusError
from tilmach.formats.document import check_document_size
from tilmach.text.lines import byte_blocks

Element = Any  # lxml ships no types
XML_LANG = "{http://www.w3.org/XML/1998/namespace}lang"
MAX_DEPTH = 256  # libxml2's own limit, which `huge_tree` would lift


def parse_xml(path: Path, encoding: str = "utf-8", blocks: Iterable[bytes] | None = None) -> Element:
    """The whole file, or `blocks` of a part inside it, as an lxml ElementTree with its comments and CDATA sections."""
    parser = etree.XMLParser(strip_cdata=False, **_options(encoding))
    size = 0
    with _explained(path, parser):
        for block in blocks or byte_blocks(path):
            check_document_size(path, size := size + len(block))
            parser.feed(block)
        return parser.close().getroottree()


def stream_elements(path: Path, names: list[str], encoding: str = "utf-8") -> Iterator[Element]:
    """Each complete element with one of these local names. Earlier ones are freed; ancestors stay."""
    tags = [f"{{*}}{name}" for name in names]
    parser = etree.XMLPullParser(tag=tags, remove_comments=True, remove_pis=True, **_options(encoding))
    held = 0
    with _explained(path, parser):
        for block in byte_blocks(path):
            check_document_size(path, held := held + len(block))
            parser.feed(block)
            for _, element in parser.read_events():
                yield element
                held = 0
                for node in (element, *element.iterancestors())[:-1]:
                    while node.getprevious() is not None:
                        del node.getparent()[0]
        parser.close()


def local_name(element: Element) -> str:
    """The tag without its namespace; empty for a comment or processing instruction."""
    return element.tag.rpartition("}")[2] if isinstance(element.tag, str) else ""


def _options(encoding: str) -> dict[str, object]:
    # XML declares its own encoding, so only one that the user named overrides it.
    named = None if encoding.lower() in ("utf-8", "utf8", "utf-8-sig") else encoding
    try:
        etree.XMLParser(encoding=named)
    except LookupError:
        raise CorpusError(f"--encoding {encoding} is unknown for XML; leave it out, or try iso-8859-1.") from None
    return {"encoding": named, "resolve_entities": "internal", "load_dtd": False, "no_network": True}


@contextmanager
def _explained(path: Path, parser: Any) -> Iterator[None]:
    try:
        yield
    except etree.XMLSyntaxError as error:
        raise _refusal(path, error.lineno, error.msg.rsplit(", line ", 1)[0]) from None
    # In a document that names a DTD, an unknown entity is only a warning, and its text would vanish.
    for entry in parser.feed_error_log.filter_types([etree.ErrorTypes.WAR_UNDECLARED_ENTITY]):
        raise _refusal(path, entry.line, entry.message)


def _refusal(path: Path, line: int | None, message: str) -> CorpusError:
    place = f"{path}, line {line or 1},"
    if "depth" in message:
        return CorpusError(f"{place} nests elements past the limit of {MAX_DEPTH} levels; flatten it.")
    advice = "name its encoding with --encoding" if "encod" in message else "mend it or export it again"
    return CorpusError(f"{place} is not usable XML ({' '.join(message.split())}); {advice}.")
