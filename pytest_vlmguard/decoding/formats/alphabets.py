"""The alphabets of the classical ciphers, as tables for `str.translate`."""

from string import ascii_lowercase


def substitution(alphabet: str) -> dict[int, int]:
    """The table that turns a to z into these 26 letters, and keeps their case."""
    return str.maketrans(ascii_lowercase + ascii_lowercase.upper(), alphabet + alphabet.upper())


SHIFTS = tuple(substitution(ascii_lowercase[n:] + ascii_lowercase[:n]) for n in range(1, 26))
ROT13 = SHIFTS[12]
ROT18 = ROT13 | str.maketrans("0123456789", "5678901234")
ATBASH = substitution(ascii_lowercase[::-1])
