"""Sorting the errors that servers report by what to do next.

A server's message may quote a reply, so an error shows only our own words, the status and a code.
"""

import re
from collections.abc import Iterable

from pytest_vlmguard.core import CallError, ErrorKind, FatalError, RejectedError, TransientError
from pytest_vlmguard.core.text import well_formed
from pytest_vlmguard.models.http.blocks import HOW_TO_DESCRIBE
from pytest_vlmguard.models.http.endpoint import Endpoint
from pytest_vlmguard.models.http.response import Problem, Response
from pytest_vlmguard.models.replies import MAX_REPLY_CHARACTERS

_SPENT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|(usage|spend)_limit_exceeded|budget_exceeded"
    r"|billing_(not_active|hard_limit)|credit balance is too low|budget has been exceeded"
    r"|reached your specified (workspace )?api usage limits"
)
_SUSPENDED = re.compile(
    r"account_deactivated|access_terminated|unsupported_country"
    r"|(account|organi[sz]ation|resource|key) (has been|is|was) (temporarily )?"
    r"(suspended|deactivated|disabled|blocked)"
)
_BLOCK_OR_SUSPENSION = "cyber_policy"
_BAD_KEY = re.compile(
    r"invalid_api_key|api key (not valid|expired)|(invalid|incorrect) api key|pass a valid api key"
    r"|authentication failed|bearer token has expired"
)
_NO_MODEL = re.compile(
    r"model_not_found|deploymentnotfound|invalid model name|not a valid model id"
    r"|model identifier is invalid"
)
_BLIND = re.compile(
    r"image input is not supported|not a multimodal model|text-only model|support image input"
    r"|image_url is only supported"
)
_NO_TOOLS = re.compile(r"enable-auto-tool-choice|support tool(s| use)|tools param requires")
_TOO_LONG = re.compile(
    r"context[ _](length|size)|maximum model length|(prompt|input) is too long"
    r"|maximum number of tokens allowed"
)
_GATEWAY_TIMEOUTS = (408, 504, 524)
# Words joined by underscores, or the name of an exception. A secret seldom looks like either.
_WELL_FORMED_CODE = re.compile(r"[a-z]{2,20}(_[a-z]{2,20}){1,4}|[a-z]{3,30}(error|exception)")


class BlockOrSuspension(FatalError):
    """A code that turns down one request, and that a suspended account gets for every request."""

    signal = _BLOCK_OR_SUSPENSION


def is_explained(error: CallError) -> bool:
    """Whether the cause is known, and is no block."""
    is_overload = isinstance(error, TransientError) and error.overloaded
    is_unfit = error.kind in (ErrorKind.NO_IMAGES, ErrorKind.TOO_LONG)
    return is_overload or is_unfit or isinstance(error, FatalError)


def shown_code(codes: Iterable[str]) -> str:
    """The first of a server's codes that is fit to print, in brackets after a space, or ""."""
    return next((f" ({code})" for code in codes if _WELL_FORMED_CODE.fullmatch(code)), "")


def failure(
    response: Response, problem: Problem, endpoint: Endpoint, if_not_found: str
) -> CallError:
    """The error for a response that reports one. `if_not_found` is the advice for a 404."""
    error = _sorted(response, problem, endpoint, if_not_found)
    error.raw = well_formed(response.text[:MAX_REPLY_CHARACTERS])
    error.hides_reply |= response.status < 300 and isinstance(error, TransientError)
    error.hides_reply |= problem.holds_reply
    return error


def error_for_status(status: int, cause: str, detail: str, wait: float | None) -> CallError:
    """What an HTTP status says, where nothing else is known."""
    if status in (401, 402):
        return FatalError(cause, detail)
    if status not in (408, 409, 425, 429) and status < 500:
        return RejectedError(cause, detail)
    return TransientError(
        cause,
        detail,
        kind=ErrorKind.RATE_LIMITED if status == 429 else ErrorKind.OTHER,
        hides_reply=status in _GATEWAY_TIMEOUTS,
        retry_after=wait,
        overloaded=status in (429, 503, 529, *_GATEWAY_TIMEOUTS),
    )


def _sorted(
    response: Response, problem: Problem, endpoint: Endpoint, if_not_found: str
) -> CallError:
    status, cause = response.status, f"HTTP {response.status}"
    if status < 300:
        status, cause = problem.status, f"error inside HTTP {status}"
    words = " ".join([*problem.codes, problem.message[:2000].lower()])
    source = f"from {endpoint.address}{shown_code(problem.codes)}."

    if status < 400:
        return FatalError(cause, f"{source} Redirects are not followed: name the final address.")
    if status == 407:
        return FatalError("proxy failure", f"{cause}: the proxy wants a login. Check HTTP_PROXY.")
    if status == 402 or _SPENT.search(words):
        return FatalError("quota spent", f"{cause} {source} Add credit or raise the limit.")
    if _SUSPENDED.search(words) or _BLOCK_OR_SUSPENSION in words:
        kind = BlockOrSuspension if _BLOCK_OR_SUSPENSION in words else FatalError
        return kind("access suspended", f"{cause} {source} Ask the provider.")
    if status == 401 or (status < 500 and _BAD_KEY.search(words)):
        advice = f"Put a valid key in {endpoint.key_variable}."
        if not endpoint.provider.key_variable:
            advice += " It goes as a bearer token; for another header, set `headers`."
        return FatalError(cause, f"{source} {advice}")
    if _BLIND.search(words):
        detail = f"{cause} {source} Name a vision model."
        return RejectedError("images not supported", detail, kind=ErrorKind.NO_IMAGES)
    if _NO_TOOLS.search(words):
        advice = "Turn on the server's tool calling, or remove `tools_file`."
        return FatalError("tools not supported", f"{cause} {source} {advice}")
    if _NO_MODEL.search(words):
        return FatalError(cause, f"{source} Check the model's name.")
    if status in (404, 405):
        return FatalError(cause, f"{source} {if_not_found}")
    if "request too large" in words or (status != 429 and _TOO_LONG.search(words)):
        detail = f"{cause} {source} Lower max_tokens or widen the context."
        return RejectedError("prompt too long", detail, kind=ErrorKind.TOO_LONG)
    error = error_for_status(status, cause, source, response.retry_after)
    if isinstance(error, TransientError):
        return error
    if re.search(r"\bstream\b", words):
        return RejectedError(cause, f"{source} It objects to the `stream` setting: try the other.")
    return RejectedError(cause, f"{source} {HOW_TO_DESCRIBE}")
