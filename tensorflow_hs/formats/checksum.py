"""The checksum on records, table blocks and checkpoint tensors."""

from tensorflow_hs.errors import extra

with extra("formats"):
    import google_crc32c


def checksum(*pieces: bytes) -> int:
    """The CRC-32C of the pieces joined, rotated and offset so that data which holds checksums is still checked well."""
    crc = 0
    for piece in pieces:
        crc = google_crc32c.extend(crc, piece)
    return ((crc >> 15 | crc << 17) + 0xA282EAD8) & 0xFFFFFFFF
