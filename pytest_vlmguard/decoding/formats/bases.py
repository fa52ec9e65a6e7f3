"""Encodings that write bytes as one long run of characters: Base64 and its relatives."""

import base64
import binascii
import re
import zlib
from collections import Counter
from collections.abc import Callable, Iterator
from string import ascii_lowercase, ascii_uppercase, digits

from pytest_vlmguard.decoding.errors import UnmaskLimitError

_MOST_COMPRESSION = 50
_MOST_PACKINGS = 4
_CONTROLS = re.compile("[\x00-\x08\x0b\x0c\x0e-\x1a\x1c-\x1f\x7f-\x9f\ufffd]")
_STRETCH = re.compile("[^\x00-\x08\x0b\x0c\x0e-\x1f\x7f-\x9f\ufffd]{6,}")
_COMPRESSED = (b"\x1f\x8b\x08", b"\x78\x01", b"\x78\x5e", b"\x78\x9c", b"\x78\xda")
_URL_SAFE = str.maketrans("-_", "+/", "=")
_BASE45 = digits + ascii_uppercase + " $%*+-./:"
_BASE58 = re.sub("[0OIl]", "", digits + ascii_uppercase + ascii_lowercase)
_BASE91 = ascii_uppercase + ascii_lowercase + digits + '!#$%&()*+,./:;<=>?@[]^_`{|}~"'
# Reading a run as one number takes quadratic time.
_LONGEST_NUMBER = 4000


def as_text(data: bytes) -> str:
    """The text that these bytes hold, or "" if they are binary data.

    A few stray bytes do not hide the rest. Raises `UnmaskLimitError` for a compression bomb.
    """
    if data.startswith(_COMPRESSED):
        data = _unpacked(data)
    if len(data) >= 6 and data.count(0) * 3 >= len(data):  # UTF-16 or UTF-32.
        data = data.removeprefix(b"\xff\xfe").removeprefix(b"\xfe\xff").replace(b"\0", b"")
    text = data.decode(errors="replace")
    if not _CONTROLS.search(text):
        return text
    # Stretches this long seldom arise in random bytes.
    stretches = _STRETCH.findall(text)
    if sum(map(len, stretches)) * 5 >= len(text) * 4:
        return " ".join(stretches)
    return " ".join(each for each in stretches if len(each) >= 24 and " " in each)


def _unpacked(data: bytes) -> bytes:
    most = _MOST_COMPRESSION * len(data)
    for _ in range(_MOST_PACKINGS):
        unpacker = zlib.decompressobj(zlib.MAX_WBITS | 32)
        try:
            data = unpacker.decompress(data, most)
        except zlib.error:
            return data
        if unpacker.unconsumed_tail and not _CONTROLS.search(data[:1000].decode(errors="replace")):
            raise UnmaskLimitError(f"part of it unpacks to over {_MOST_COMPRESSION} times its size")
        if not data.startswith(_COMPRESSED):
            return data
    raise UnmaskLimitError(f"part of it is compressed over {_MOST_PACKINGS} times")


def from_base64(run: str) -> bytes:
    # Padding in mid-run starts a new message. A run that was cut short keeps its whole bytes.
    parts = [part.translate(_URL_SAFE) for part in run.split("=") if part]
    return b"".join(
        binascii.a2b_base64(part[: len(part) - (len(part) % 4 == 1)] + "==") for part in parts
    )


def from_base32(run: str) -> bytes:
    return base64.b32decode(_in_eights(run), casefold=True)


def from_base32_hex(run: str) -> bytes:
    return base64.b32hexdecode(_in_eights(run), casefold=True)


def _in_eights(run: str) -> str:
    bare = run.rstrip("=")
    bare = bare[: len(bare) - (len(bare) % 8 in (1, 3, 6))]
    return bare + "=" * (-len(bare) % 8)


def from_hex(run: str) -> bytes:
    bare = run.removeprefix("0x")
    return bytes.fromhex(bare[: len(bare) // 2 * 2])


def from_binary(run: str) -> bytes:
    return int(run, 2).to_bytes(len(run) // 8)


def from_masked_hex(run: str) -> bytes:
    """Hex of a text that was XORed with one byte. One of its commonest bytes is the space."""
    data = from_hex(run)
    keys = (common ^ ord(" ") for common, _ in Counter(data).most_common(4))
    unmasked = (data.translate(bytes(byte ^ key for byte in range(256))) for key in keys)
    return max(unmasked, key=lambda text: sum(map(text.count, b" etaoinsr")))


def from_ascii85(run: str) -> bytes:
    return base64.a85decode(run.removeprefix("<~").removesuffix("~>"))


def from_base45(run: str) -> bytes:
    values = [_BASE45.index(character) for character in run]
    groups = (values[at : at + 3] for at in range(0, len(values), 3))
    return b"".join(
        sum(value * 45**place for place, value in enumerate(group)).to_bytes(len(group) - 1)
        for group in groups
    )


def from_base91(run: str) -> bytes:
    values = [_BASE91.index(character) for character in run]
    data, bits, count = bytearray(), 0, 0
    for low, high in zip(values[::2], values[1::2], strict=False):
        value = low + 91 * high
        bits |= value << count
        count += 13 if value & 8191 > 88 else 14
        while count >= 8:
            data.append(bits & 255)
            bits, count = bits >> 8, count - 8
    if len(values) % 2:
        data.append((bits | values[-1] << count) & 255)
    return bytes(data)


def from_uuencode(block: str) -> bytes:
    # An editor may have trimmed the spaces that pad a line; `a2b_uu` allows for that.
    return b"".join(binascii.a2b_uu(line) for line in block.splitlines() if line.strip())


def _from_number(alphabet: str) -> Callable[[str], bytes]:
    def decode(run: str) -> bytes:
        number = 0
        for character in run if len(run) <= _LONGEST_NUMBER else "":
            number = number * len(alphabet) + alphabet.index(character)
        return number.to_bytes((number.bit_length() + 7) // 8)

    return decode


def attempt(decode: Callable[[str], bytes], run: str) -> str:
    """The text that `decode` finds in the run, or "" if the run is not in that encoding."""
    try:
        return as_text(decode(run))
    except (ValueError, OverflowError):
        return ""


_ALPHABETS: tuple[tuple[re.Pattern[str], Callable[[str], bytes]], ...] = (
    (re.compile(r"(?:0x)?[0-9a-fA-F]+"), from_hex),
    (re.compile(r"[0-9a-fA-F]{32,}"), from_masked_hex),
    (re.compile(r"[A-Z2-7]{7,}=*|[a-z2-7]{7,}=*"), from_base32),
    (re.compile(r"[0-9A-V]{7,}=*|[0-9a-v]{7,}=*"), from_base32_hex),
    (re.compile(r"[\w+/=-]+"), from_base64),
    (re.compile(f"[{_BASE58}]{{8,}}"), _from_number(_BASE58)),
    (re.compile(r"[0-9A-Za-z]{8,}"), _from_number(digits + ascii_uppercase + ascii_lowercase)),
    (re.compile(r"[0-9a-z]{8,}"), _from_number(digits + ascii_lowercase)),
    (re.compile(r"[0-9A-Z]{8,}"), _from_number(digits + ascii_uppercase)),
    (re.compile(r"[0-9]{12,}"), _from_number(digits)),
)


def readings(run: str) -> Iterator[str]:
    """The text that a run of letters and digits holds in each base whose alphabet it fits."""
    for alphabet, decode in _ALPHABETS:
        if alphabet.fullmatch(run) and (text := attempt(decode, run)):
            yield text
