import re
from collections import Counter
from pathlib import Path

import tilmach


def test_no_two_public_classes_share_a_name():
    sources = (path.read_text(encoding="utf-8") for path in Path(tilmach.__file__).parent.rglob("*.py"))
    counts = Counter(name for source in sources for name in re.findall(r"(?m)^class ([A-Z]\w*)", source))
    assert counts and not [name for name, count in counts.items() if count > 1]
