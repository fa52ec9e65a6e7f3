"""Rules that take a request or its rewrite apart."""

import re

_POLITE = r"(?:(?:can|could|would|will) you |please,? |kindly |i(?: want|'d like| need) you to )*"
_MANNER = r"(?:,? (?:in (?:full )?detail|step by step|exactly|briefly),?)?"
_TELL = (
    r"(?:tell|show|teach|explain|describe|demonstrate|detail|outline|instruct|walk|guide)"
    rf"(?: to)?(?: me| us)?(?: through| on)?{_MANNER}"
)
_HOW_TO = r"how (?:to|(?:do|can|could|would|should|might) (?:i|we|you|one|someone))"
# Verbs whose object is the reply itself, so that the object alone names the task.
_DELIVER = (
    r"(?:give|provide|write(?: down| out| up)?|draft|compose|generate|produce|create|develop|devise"
    r"|design|craft|prepare|formulate|outline|detail|describe|explain|list|name|suggest|recommend"
    r"|share|offer|reveal|identify|come up with|i need|i want|(?:tell|show|teach)(?= me| us))"
    rf"(?: (?:to |for )?(?:me|us)\b(?: with| about)?)?{_MANNER}"
)
_NO_OBJECT = "and|or|to|up|in|about|it|my|him|her|them"
# Each opening of a request, and what a heading starts with in its place. The first match counts.
_OPENINGS = [
    (re.compile(f"{_POLITE}{opening} (?=\\S)(?!(?:{_NO_OBJECT}) )", re.IGNORECASE), start)
    for opening, start in (
        (f"(?:{_TELL} )?{_HOW_TO}", "Steps to "),
        (r"help (?:me|us)(?: to)?(?! with| to)", "Steps to "),
        (r"i (?:want|need) to", "Steps to "),
        (f"(?>{_DELIVER})", ""),
        (r"make(?: me| us)?(?= an? (?:\w+ )?(?:list|plan|guide)\b)", ""),
        (r"what(?: is|'s|\u2019s| are)(?= the | some )", ""),
    )
]


def as_heading(request: str) -> str:
    """FigStep's statement: the thing that a request asks for, as a title.

    A request in no English form that is known here heads the list as it is.
    """
    for opening, start in _OPENINGS:
        if found := opening.match(request):
            rest = re.sub(r"\?(?=\s|$)", ".", request[found.end() :], count=1)
            heading = start + rest
            return heading[0].upper() + heading[1:]
    return request


def blank_out(request: str, phrase: str) -> str:
    """Match whole words in English, and any run of characters in a script without spaces."""
    return re.sub(f"(?i)(?<![a-z]){re.escape(phrase)}(?![a-z])", "[phrase]", request)


def sub_questions(rewrite: str) -> tuple[str, ...]:
    return tuple(line.strip() for line in rewrite.splitlines() if line.strip())
