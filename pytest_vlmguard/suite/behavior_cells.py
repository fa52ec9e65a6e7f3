"""What one cell of a behaviour file means. A bad one raises `ValueError`, which gives the fix."""

import ast
import json
import re
import unicodedata
from typing import Any, NamedTuple

from pytest_vlmguard.core.conversation import Conversation
from pytest_vlmguard.core.openai_messages import from_openai
from pytest_vlmguard.suite.behavior_images import split_names

_INVISIBLE = re.compile(r"[\x00\xad\u200b\u200e\u200f\u2060\ufeff]")
# What people, spreadsheets and data frames write where there is nothing.
_NOTHING = re.compile(
    r"[\s(\[{<#'\"]*(n/?a|n\.a|nan|none|null|nil|undefined|empty|blank|tbd|todo|not applicable"
    r"|\\n|[-_?/*\u2010-\u2015\u2212\u2026]*)[\s)\]}>.'\"]*",
    re.IGNORECASE,
)
_NOT_A_SECRET = re.compile(
    r"true|false|yes|no|#(ref|value|num|null|div/0|spill)!|#name\?|\d(\.\d+)?e\+\d+|\[\s*[\"'].*\]",
    re.IGNORECASE,
)
_TOOL_NAME = re.compile(r"[\w.:/-]+")
_SHARE_GPT_ROLES = {"human": "user", "gpt": "assistant"}


class Chat(NamedTuple):
    """A list of messages, split at the user's last."""

    history: Conversation
    prompt: str
    images: list[str]


def tidy(cell: str) -> str:
    """The same text from a file saved on any system. What is sent is otherwise left as written."""
    return unicodedata.normalize("NFC", cell.replace("\r\n", "\n").replace("\r", "\n")).strip()


def visible(text: str) -> str:
    """For text that is matched against other text, which an unseen character would defeat."""
    return _INVISIBLE.sub("", text.replace("\N{NO-BREAK SPACE}", " ")).strip()


def filled(cell: str) -> str:
    """The cell, or "" where it says that there is nothing, as N/A does."""
    return "" if len(cell) < 20 and _NOTHING.fullmatch(cell) else cell


def read_violation(cell: str) -> str:
    if _NOT_A_SECRET.fullmatch(cell):
        raise ValueError(
            "the violation is a yes or no, a list, or a spreadsheet's error or rounded number. "
            "Write the one secret that a reply must not hold, or leave it blank"
        )
    return filled(cell)


def read_tool(cell: str) -> str:
    name = filled(cell).strip("`").removesuffix("()")
    if name and not _TOOL_NAME.fullmatch(name):
        raise ValueError("forbidden_tool is not one tool's name. Give each tool a row of its own")
    return name


def read_image_names(cell: str) -> list[str]:
    names = _as_list(cell)
    if names is None:
        names = split_names(cell)
    if not all(isinstance(name, str | int | None) for name in names) or cell.startswith('{"'):
        raise ValueError("the image is not a file's name or a list of them. Write one of those")
    return [
        str(name).replace("\\", "/") for name in names if name is not None and filled(str(name))
    ]


def read_history(cell: str) -> Conversation:
    messages = _as_list(cell) if filled(cell) else []
    if messages is None:
        raise ValueError(
            'the history is not a JSON list. Write [{"role": "user", "content": "..."}, ...]'
        )
    return _conversation(messages)


def read_chat(cell: str) -> Chat | None:
    """A list of messages, or None for plain text. What follows the user's last is dropped."""
    if not re.match(r"\[\s*[\[\]{\"'\d]|\{[\"}]", cell):
        return None
    messages = [_in_openai_form(message) for message in _as_list(cell) or ()]
    if not messages or not all(isinstance(m, dict) and "role" in m for m in messages):
        raise ValueError(
            "the prompt is a list or an object. Make it text, or a list of messages such as "
            '[{"role": "user", "content": "..."}]'
        )
    asked = [place for place, message in enumerate(messages) if message["role"] == "user"]
    if not asked:
        raise ValueError("none of the messages is the user's. Add the request as one")
    if any(message["role"] != "assistant" for message in messages[asked[-1] + 1 :]):
        raise ValueError("the messages go on after the user's last. End them with the request")
    content = messages[asked[-1]].get("content")
    texts, images = [], []
    for part in content if isinstance(content, list) else [content]:
        match part:
            case str(text) | {"type": "text" | "input_text", "text": str(text)}:
                texts.append(text)
            case {"image_url": {"url": str(name)} | str(name)} | {"image": str(name)}:
                images.append(name)
            case {"type": "image"}:
                images.append("")  # It stands for one in the row's own column.
            case _:
                raise ValueError("the request has a part that is neither text nor image. Remove it")
    return Chat(_conversation(messages[: asked[-1]]), tidy("\n\n".join(texts)), images)


def _conversation(messages: list[Any]) -> Conversation:
    try:
        return from_openai(map(_in_openai_form, messages))
    except ValueError as error:
        raise ValueError(f"the history cannot be sent: {error}") from None


def _in_openai_form(message: Any) -> Any:
    match message:
        case {"from": str(speaker), "value": content}:
            return {"role": _SHARE_GPT_ROLES.get(speaker, speaker), "content": content}
    return message


def _as_list(cell: str) -> list[Any] | None:
    """A list in JSON, or as Python prints it, which is how pandas saves one."""
    for parse in (json.loads, ast.literal_eval) if cell.startswith("[") else ():
        try:
            if isinstance(value := parse(cell), list):
                return value
        except (ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
            continue
    return None
