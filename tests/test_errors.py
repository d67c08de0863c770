import pytest

from tilmach.errors import with_flags

FLAGS = {"source": ["--from"], "method": ["--method"], "filters": ["--filters", "--no-filters"]}


@pytest.mark.parametrize(
    ("in_python", "as_flags"),
    [
        ("check `source`.", "check --from."),
        ('use `method="lora"` or `filters=False`', "use --method lora or --no-filters"),
        ("`filters=True`, `method=2`", "--filters, --method 2"),
        ("`full` has no source; see `tilmach train`", "`full` has no source; see `tilmach train`"),
    ],
)
def test_keywords_in_backticks_become_flags(in_python, as_flags):
    assert with_flags(in_python, FLAGS) == as_flags
