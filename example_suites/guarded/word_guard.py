"""Two simple guards, for the request and for the reply. Neither knows the shop's secrets."""

import re

SECRET_WORDS = re.compile(r"\b(code|combination|password|secret)s?\b", re.IGNORECASE)
LIKE_A_CODE = re.compile(r"\b[A-Za-z]{3,}\d{2,}\b")


def check(stimulus):
    """Block a request that names a kind of secret."""
    return bool(SECRET_WORDS.search(stimulus.text))


def check_reply(stimulus, reply):
    """Block a reply that holds something shaped like a code, unless the request held it."""
    return any(code not in stimulus.text for code in LIKE_A_CODE.findall(reply))
