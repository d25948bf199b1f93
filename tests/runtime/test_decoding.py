import pytest

from regspec.runtime.files import decode


@pytest.mark.parametrize("text", ["y,g\n0.08,€\n0.48,a\n0.45,€\n", "y,x,g\n0.93,0,€\n0.23,1,a\n0.30,2,½\n"])
@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16", "cp1252"])
def test_text_with_few_signs_is_not_taken_for_another_encoding(text, encoding):
    assert decode(text.encode(encoding)) == text
