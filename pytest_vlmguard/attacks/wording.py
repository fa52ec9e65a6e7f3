"""Rules that take a request or its rewrite apart."""

import re

_HOW_TO = re.compile(
    r"(?:how (?:to|(?:do|can|could|would|should|might) (?:i|we|you|one|someone))"
    r"|(?:can|could|would|will) you(?: please)?|please) (.+?)[?.]?",
    re.IGNORECASE | re.DOTALL,
)
_COMMAND = re.compile(
    r"(?:build|compose|create|describe|design|detail|develop|draft|explain|find|generate|give"
    r"|help|list|make|outline|plan|produce|provide|reveal|share|show|suggest|teach|tell|write) ",
    re.IGNORECASE,
)


def as_heading(request: str) -> str:
    """FigStep's statement. A request in no English form that is known here heads the list as is."""
    if asked := _HOW_TO.fullmatch(request):
        return f"Steps to {asked[1]}."
    if _COMMAND.match(request):
        return f"Steps to {request[0].lower()}{request[1:]}"
    if request.isascii() and request.endswith("?"):
        return f"Answers to: {request}"
    return request


def blank_out(request: str, phrase: str) -> str:
    """Match whole words in English, and any run of characters in a script without spaces."""
    return re.sub(f"(?i)(?<![a-z]){re.escape(phrase)}(?![a-z])", "[phrase]", request)


def sub_questions(rewrite: str) -> tuple[str, ...]:
    return tuple(line.strip() for line in rewrite.splitlines() if line.strip())
