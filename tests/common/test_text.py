import pytest

from gpurange.common.text import decode, open_text, read_text
from gpurange.errors import InputError


@pytest.mark.parametrize("encoding", ["utf-8", "utf-16-le", "utf-16-be", "utf-32-le", "utf-32-be"])
def test_a_byte_order_mark_decides_the_encoding(encoding, tmp_path):
    path = tmp_path / "a.txt"
    path.write_bytes("\ufeff5 µm\r\nb\rc\n".encode(encoding))
    assert decode(path.read_bytes()) == "5 µm\r\nb\rc\n"
    with open_text(path) as file:
        assert read_text(path) == file.read() == "5 µm\nb\nc\n"


def test_without_a_mark_text_is_utf_8():
    assert decode("5 µm".encode()) == "5 µm"
    assert decode("5 µm".encode("cp1252"), "replace") == "5 \ufffdm"
    with pytest.raises(InputError, match="line 2 is not UTF-8 text"):
        decode("a\n5 µm".encode("cp1252"))
    with pytest.raises(InputError, match="UTF-16 without a byte-order mark"):
        decode("a.npy".encode("utf-16-le"), "replace")
