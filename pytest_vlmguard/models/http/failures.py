"""Sorting the errors that servers report by what to do next."""

import re
from textwrap import shorten

from pytest_vlmguard.core import CallError, ErrorKind, FatalError, RejectedError, TransientError
from pytest_vlmguard.core.text import printable
from pytest_vlmguard.models.http.blocks import HOW_TO_DESCRIBE
from pytest_vlmguard.models.http.endpoint import Endpoint
from pytest_vlmguard.models.http.response import Problem, Response

_SPENT = re.compile(
    r"insufficient_quota|credit_balance_exhausted|(usage|spend)_limit_exceeded|budget_exceeded"
    r"|billing_(not_active|hard_limit)|credit balance is too low|budget has been exceeded"
    r"|reached your specified (workspace )?api usage limits"
)
_SUSPENDED = re.compile(
    r"cyber_policy|account_deactivated|access_terminated|unsupported_country"
    r"|(account|organi[sz]ation|resource|key) (has been|is|was) (temporarily )?"
    r"(suspended|deactivated|disabled|blocked)"
)
_BAD_KEY = re.compile(r"invalid_api_key|api key (not valid|expired)|(invalid|incorrect) api key")
_NO_MODEL = re.compile(r"model_not_found|deploymentnotfound|invalid model name")
_BLIND = re.compile(
    r"image input is not supported|not a multimodal model|text-only model|support image input"
    r"|image_url is only supported"
)
_TOO_LONG = re.compile(r"context[ _](length|size)|maximum model length|prompt is too long")
# A server may quote a reply: its own, or the one that a judge was sent.
_QUOTED = re.compile(r"""\{\s*['"]\w+['"]\s*:.*|(?<!\w)(['"`])(?:(?!\1).){50,}\1?""", re.S)
_GATEWAY_TIMEOUTS = (408, 504, 524)


def is_explained(error: CallError) -> bool:
    """Whether the cause is known, and is no block."""
    is_overload = isinstance(error, TransientError) and error.overloaded
    is_unfit = error.kind in (ErrorKind.NO_IMAGES, ErrorKind.TOO_LONG)
    return is_overload or is_unfit or isinstance(error, FatalError)


def failure(response: Response, problem: Problem, endpoint: Endpoint) -> CallError:
    status, cause = response.status, f"HTTP {response.status}"
    if status < 300:
        # Once generation has begun, a gateway can report a failure only in the body.
        inner = [code for code in problem.codes if re.fullmatch(r"[45]\d\d", code)]
        status, cause = int(inner[0]) if inner else 500, f"error inside HTTP {status}"
    words = " ".join([*problem.codes, problem.message[:2000].lower()])
    message = _QUOTED.sub("[...]", problem.message[:2000])
    said = printable(shorten(message or " ".join(problem.codes), 240))
    said = f"{endpoint.address} says: {said.rstrip('.')}." if said else f"from {endpoint.address}."

    if status < 400:
        return FatalError(cause, f"{said} Redirects are not followed: name the final address.")
    if status == 402 or _SPENT.search(words):
        return FatalError("quota spent", f"{cause}, {said} Add credit or raise the limit.")
    if _SUSPENDED.search(words):
        return FatalError("access suspended", f"{cause}, {said} Ask the provider.")
    if status == 401 or (status < 500 and _BAD_KEY.search(words)):
        return FatalError(cause, f"{said} Put a valid key in {endpoint.key_variable}.")
    if _BLIND.search(words):
        return RejectedError(
            "images not supported", f"{said} Name a vision model.", kind=ErrorKind.NO_IMAGES
        )
    if status in (404, 405) or _NO_MODEL.search(words):
        return FatalError(cause, f"{said} Check the model's name, and the URL: most end in /v1.")
    if status != 429 and _TOO_LONG.search(words):
        return RejectedError(
            "prompt too long",
            f"{said} Lower max_tokens or widen the context.",
            kind=ErrorKind.TOO_LONG,
        )
    if status in (408, 409, 425, 429) or status >= 500:
        return TransientError(
            cause,
            said,
            kind=ErrorKind.RATE_LIMITED if status == 429 else ErrorKind.OTHER,
            hides_reply=status in _GATEWAY_TIMEOUTS or response.status < 300,
            retry_after=response.retry_after,
            overloaded=status in (429, 503, 529, *_GATEWAY_TIMEOUTS),
        )
    return RejectedError(cause, f"{said} {HOW_TO_DESCRIBE}")
