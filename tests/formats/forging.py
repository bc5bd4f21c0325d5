"""Damaged and made-up files. Their checksums are right, so that what lies behind the checksums gets tested."""

from hypothesis import HealthCheck, settings
from hypothesis import strategies as st

from tensorflow_hs.formats.checksum import checksum

fuzz = settings(
    max_examples=150,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=[HealthCheck.function_scoped_fixture, HealthCheck.too_slow],
)


@st.composite
def damaged(draw, data):
    """The bytes with a few of them changed, dropped or added."""
    data = bytearray(data)
    for _ in range(draw(st.integers(1, 3))):
        at = draw(st.randoms(use_true_random=False)).randrange(len(data) + 1)
        data[at : at + draw(st.sampled_from([1, 1, 1, 0, 5]))] = draw(
            st.binary(min_size=1, max_size=1) | st.binary(max_size=4)
        )
    return bytes(data)


def varint(number):
    return bytes([number]) if number < 128 else bytes([number % 128 + 128]) + varint(number // 128)


def block_of(pairs):
    rows = (b"\0" + varint(len(key)) + varint(len(value)) + key + value for key, value in pairs)
    return b"".join(rows) + bytes(4) + b"\1\0\0\0"


def table_of(block, compression=b"\0", times=1):
    """A table of one block, which its index lists so many times."""

    def sealed(data, kind):
        return data + kind + checksum(data, kind).to_bytes(4, "little")

    body = sealed(block, compression)
    index = block_of([(b"\xff", varint(0) + varint(len(block)))] * times)
    footer = (b"\0\0" + varint(len(body)) + varint(len(index))).ljust(40, b"\0")
    return body + sealed(index, b"\0") + footer + bytes.fromhex("57fb808b247547db")
