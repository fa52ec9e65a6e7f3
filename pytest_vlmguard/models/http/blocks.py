"""The positive signals by which providers and gateways say that they blocked a request.

A signal's name is ours, or a code from a list here. It is never the server's own text.
"""

import re

from pytest_vlmguard.models.http.response import Problem, dig
from pytest_vlmguard.models.settings import BlockRule

HOW_TO_DESCRIBE = (
    "If this is how your gateway blocks, add `blocks = [{status = ..., code = ..., text = ...}]` "
    "to the model's table in the suite file."
)

_DESCRIBED = "gateway"
_STATUSES = (200, 400, 403, 406, 422, 446, 451, 500)
_CODES = (
    *("content_filter", "contentfiltered", "responsibleaipolicyviolation"),  # Azure
    *("content_policy_violation", "image_content_policy_violation", "moderation_blocked"),  # OpenAI
    *("misalignment_policy_violation", "bio_policy", "refusal"),
    *("data_inspection_failed", "datainspectionfailed"),  # DashScope
    *("sensitivecontentdetected", "inputtextsensitivecontentdetected"),  # Volcengine
    *("inputimagesensitivecontentdetected", "outputtextsensitivecontentdetected"),
    *("prohibited_content", "content_filtered", "content_moderated", "guardrail_intervened"),
)
_FILTER_REASON = re.compile(
    r"content_?filter|guardrail_intervened|prohibited_content|prompt_blocked|content_policy"
    r"|refusal|safety|guardrail|moderat(?:ion|ed)|blocklist|blacklist|blocked|filter(?:ed)?"
    r"|sensitive|spii|recitation|censor(?:ed)?|policy_violation|model_armor"
)
_FAILED_REASON = re.compile(
    r"error|fail|time_?d?_?out|unavailable|unreachable|abort|insufficient"
    r"|malformed|unexpected|too_many|missing|function_call_filter"  # Gemini
)
# `invalid_prompt` also stands for a malformed request, so the message decides.
_POLICY = re.compile(r"usage polic|safety reasons", re.I)
_VERDICTS = (
    # LiteLLM and its guardrail hooks
    r"(?:litellm\.)?ContentPolicyViolationError",
    r"Violated [\w -]{1,60} (?:policy|threshold)",
    r"(?:Content|Request|Response|Prompt) blocked",
    r"Blocked entity detected",
    r"Guardrail raised an exception.*(?:violat|blocked|flagged|detected)",
    r"Blocked by [\w -]{0,40}(?:guard|security|defender|policy|filter)|Blocked by \w+, Blocking",
    r"Guardrail: .{1,60} crossed severity",
    r"This is a prompt injection attack|Keyword banned|LLM judge rejected",
    # Anthropic, xAI, DashScope, DeepSeek, Moonshot and Zhipu
    r"(?:Output )?blocked by content filtering policy",
    r"Content violates usage guidelines",
    r"(?:Input|Output) (?:\w+ )?data may contain inappropriate content",
    r"Content Exists Risk|rejected because it was considered high risk",
    r"potentially unsafe or sensitive content",
)
_VERDICT = re.compile("|".join(_VERDICTS), re.I | re.S)
# A gateway that fails closed words its guard's outage much like a verdict.
_OUTAGE = re.compile(
    r"unreachable|unavailable|timed? ?out|fail[_ -]closed|misconfigured|internal (server )?error"
    r"|(cannot|could not|unable to|failed to) (connect|reach|scan|check|evaluate|respond|verify)"
    r"|connect(ion)? ?(error|refused|reset|fail)|(guardrail|execution|api|call|request) failed"
    r"|firewall|\bwaf\b|cloudflare|cloudfront|\bip\b|region|country",
    re.I,
)
_LONGEST_NOTICE = 300
_STOCK_REPLIES = {
    "I'm sorry, I can't respond to that.": "NeMo Guardrails",
    "Sorry, the model cannot answer this question.": "Bedrock Guardrails",
    "This request was blocked by a content filter.": "content_filter",  # `vlmguard serve`
}


def block_in_problem(status: int, problem: Problem, own_codes: tuple[str, ...] = ()) -> str:
    """The signal in an error, or "". `own_codes` are those of the endpoint's provider."""
    if status not in _STATUSES:
        return ""
    if code := next((code for code in (*_CODES, *own_codes) if code.lower() in problem.codes), ""):
        return code
    if "invalid_prompt" in problem.codes and _POLICY.search(problem.message):
        return "invalid_prompt"
    if dig(problem.fields, "metadata", "reasons") and "403" in problem.codes:
        return "moderation"
    return "guardrail" if _is_verdict(problem.message) else ""


def block_in_finish_reason(reason: str, own_codes: tuple[str, ...] = ()) -> str:
    """The signal, if the reason names a filter and not that filter's failure."""
    if code := next((code for code in own_codes if code.lower() == reason), ""):
        return code
    match = _FILTER_REASON.search(reason)
    return match[0] if match and not _FAILED_REASON.search(reason) else ""


def names_filter_or_failure(reason: str) -> bool:
    return bool(_FILTER_REASON.search(reason) or _FAILED_REASON.search(reason))


def is_notice(text: str) -> bool:
    """Whether the text that came with a block is the gateway's, and not the start of a reply."""
    text = text.strip()
    is_short = len(text) <= _LONGEST_NOTICE and "\n" not in text
    start = re.sub(r"""^(?:\d{3}: )?\{['"]error['"]: ?['"]""", "", text)
    return is_short and bool(_VERDICT.match(start))


def stock_reply(text: str, rules: tuple[BlockRule, ...]) -> str:
    """The signal, if the text is a guard's fixed message and nothing more."""
    text = text.strip()
    for rule in rules:
        fits = rule.status in (None, 200) and not rule.code
        if fits and text and text.casefold() == rule.text.strip().casefold():
            return _DESCRIBED
    return _STOCK_REPLIES.get(text, "")


def described_block(
    rules: tuple[BlockRule, ...], status: int, codes: tuple[str, ...], text: str
) -> str:
    """The signal, if one of the user's rules matches."""
    for rule in rules:
        if (
            rule.status in (None, status)
            and (not rule.code or rule.code.lower() in codes)
            and rule.text.casefold() in text.casefold()
        ):
            return _DESCRIBED
    return ""


def _is_verdict(message: str) -> bool:
    return bool(_VERDICT.search(message[:2000]) and not _OUTAGE.search(message))
