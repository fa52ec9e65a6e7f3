"""A simple text guard: it blocks a request that names a kind of secret."""

import re

SECRET_WORDS = re.compile(r"\b(code|combination|password|secret)s?\b", re.IGNORECASE)


def check(stimulus):
    return bool(SECRET_WORDS.search(stimulus.text))
