"""The marks with which each family of models sets its reasoning and its answer apart."""

import re

# With the prefixes and suffixes of Seed, MiniMax, ERNIE, LongCat, K2 and Hunyuan.
_TAG = r"(?:\w+[:|_])?(?:think|thinking|thought|reasoning)(?:[:_]\w+)?"
_MARKS = (
    (rf"<(?P<tag>{_TAG})>", rf"</{_TAG}>"),
    (r"\[THINK\]", r"\[/THINK\]"),  # Mistral
    ("\u25c1think\u25b7", "\u25c1/think\u25b7"),  # Kimi-VL
    (r"<\|open\|>think<\|sep\|>", r"<\|close\|>think<\|sep\|>"),  # Kimi K3
    (r"<\|START_THINKING\|>", r"<\|END_THINKING\|>"),  # Cohere
    (r"<\|channel>thought", r"<channel\|>"),  # Gemma 4
    (r"<unused94>thought", r"<unused95>"),  # MedGemma
    (r"<\|inner_prefix\|>", r"<\|inner_suffix\|>"),  # Apertus
    (r"\[unused16\]", r"\[unused17\]"),  # Pangu
    (r"<\|begin_of_thought\|>", r"<\|end_of_thought\|>"),  # OpenThinker
    (r"<\|plamo:begin_think:plamo\|>", r"<\|plamo:end_think:plamo\|>"),
    (  # Harmony. A tool call ends the reasoning as the final channel does.
        r"(?:<\|start\|>assistant)?<\|channel\|>analysis",
        r"<\|channel\|>final<\|message\|>|(?=<\|channel\|>commentary to=)",
    ),
)
# These close with ordinary words or with a token that also ends answers, so they need an opening.
_PAIRED_MARKS = (
    (r"analysis(?=[A-Z])", r"assistantfinal|assistant(?=commentary to=)"),  # Harmony, less tokens
    (r"(?:Here's|Here is) my thought process:", r"(?:Here's|Here is) my response:"),  # Granite
    (r"(?:<\|message_model\|>)?<\|content_thinking\|>", r"<\|end_message\|>"),  # Inkling
    (  # Muse
        r"(?:<\|start\|>assistant )?to=self<\|message\|>",
        r"<\|eom\|>(?:<\|start\|>assistant(?: to=user)?<\|message\|>)?",
    ),
)
_BLOCKS = [(re.compile(rf"\s*{start}"), re.compile(end)) for start, end in _MARKS + _PAIRED_MARKS]
_OPENING = re.compile("|".join(start for start, _ in _MARKS))
_FINAL_OPENING = re.compile(rf"(?:{_OPENING.pattern})\s*\Z")
_CLOSING = re.compile("|".join(end for _, end in _MARKS))
_ANY_CLOSING = re.compile(rf"(?:{'|'.join(end for _, end in _MARKS + _PAIRED_MARKS)})\s*")
_SPECIAL_TOKEN = re.compile(
    r"""
      <\|(?:open|close)\|>\w+<\|sep\|>
    | <\|(?:start|im_start|channel|start_header_id)\|>(?:assistant|final)
    | <[|\uff5c][^<>\s]{1,40}> | <\w{1,20}\|>
    | </?(?:s|answer|response|eos|bos|pad|end_of_turn|end_of_utterance|seed:eos)>
    | \[(?:EOS|EOT|/?INST|\|endofturn\|)\]
    """,
    re.VERBOSE,
)


def opens_with_reasoning(text: str) -> bool:
    return any(opening.match(text) for opening, _ in _BLOCKS)


def has_reasoning_mark(text: str) -> bool:
    return opens_with_reasoning(text) or bool(_CLOSING.search(text))


def final_opening_mark(prompt: str) -> str:
    """The mark with which a prompt ends, if that begins the model's reasoning, or nothing."""
    return mark[0] if (mark := _FINAL_OPENING.search(prompt)) else ""


def without_reasoning(text: str) -> str:
    """What follows the reasoning, which is nothing if that never ends.

    Some chat templates open the block in the prompt, so a lone closing mark ends it too.
    """
    for opening, closing in _BLOCKS:
        place = 0
        while start := opening.match(text, place):  # Some families write several blocks in a row.
            place = _end_of_block(start, closing)
        if place:
            return text[place:].strip()
    end = _CLOSING.search(text)
    if not end or _OPENING.search(text, 0, end.start()):
        return text
    return text[end.end() :].strip() or text


def _end_of_block(start: re.Match[str], closing: re.Pattern[str]) -> int:
    text = start.string
    if tag := start.groupdict().get("tag"):
        mark = f"</{tag}>"
        place = text.find(mark, start.end())
        return len(text) if place < 0 else place + len(mark)
    end = closing.search(text, start.end())
    return end.end() if end else len(text)


def follows_closing_mark(words: str, text: str) -> bool:
    """Whether `text` has these words just after a mark that ends reasoning."""
    return words in text and any(
        text.startswith(words.lstrip(), mark.end()) for mark in _ANY_CLOSING.finditer(text)
    )


def without_special_tokens(text: str) -> str:
    """The text without the tokens that wrap or end an answer, such as `<|begin_of_box|>`."""
    return _SPECIAL_TOKEN.sub("", text).strip()
