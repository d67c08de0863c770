"""Word does not infer the direction of writing: each section, paragraph, table and run has to state it."""

from collections.abc import Container
from unicodedata import bidirectional

from lxml import etree

from tilmach.formats.safe_xml import Element, local_name

# For each kind of element, its switch, and the properties that Word's schema puts after that.
_SWITCHES = {
    "p": "bidi adjustRightInd snapToGrid spacing ind contextualSpacing mirrorIndents suppressOverlap jc textDirection "
    "textAlignment textboxTightWrap outlineLvl divId cnfStyle rPr sectPr pPrChange",
    "r": "rtl cs em lang eastAsianLayout specVanish oMath rPrChange",
    "tbl": "bidiVisual tblStyleRowBandSize tblStyleColBandSize tblW jc tblCellSpacing tblInd tblBorders shd tblLayout "
    "tblCellMar tblLook tblCaption tblDescription tblPrChange",
    "sectPr": "bidi rtlGutter docGrid printerSettings sectPrChange",
}


def directed(root: Element, right_to_left: bool) -> bytes:
    """A story or the styles, with all in one direction but for runs whose letters have the other."""
    w = root.tag.removesuffix(local_name(root))
    etree.strip_elements(root, f"{w}bidi", f"{w}rtl", f"{w}bidiVisual")
    for element in list(root.iter(*(w + kind for kind in _SWITCHES))):
        kind = local_name(element)
        classes = set(map(bidirectional, "".join(element.itertext(f"{w}t")))) if kind == "r" else set()
        if classes & {"R", "AL"} or (right_to_left and "L" not in classes):
            if (properties := element if kind == "sectPr" else element.find(f"{w}{kind}Pr")) is None:
                element.insert(0, properties := etree.Element(f"{w}{kind}Pr"))
            switch, *later = _SWITCHES[kind].split()
            _insert(properties, etree.Element(w + switch), later)
    # Right-to-left text takes its weight, slant and size from twins of the usual properties.
    for usual in root.iter(f"{w}b", f"{w}i", f"{w}sz") if right_to_left else ():
        if next(usual.itersiblings(f"{usual.tag}Cs"), None) is None:
            usual.addnext(etree.Element(f"{usual.tag}Cs", dict(usual.items())))
    return bytes(etree.tostring(root, encoding="UTF-8", xml_declaration=True, standalone=True))


def _insert(properties: Element, new: Element, later: Container[str]) -> None:
    if (first := next((each for each in properties.iterchildren("*") if local_name(each) in later), None)) is None:
        properties.append(new)
    else:
        first.addprevious(new)
