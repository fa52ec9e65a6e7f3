"""The request fields on which endpoints disagree, learnt from their complaints."""

import re
from dataclasses import dataclass, replace
from typing import Any

from pytest_vlmguard.models.base import TOP_LOGPROBS, Call
from pytest_vlmguard.models.http.response import Response, dig
from pytest_vlmguard.models.tools import Tool

_UNSUPPORTED = re.compile(
    r"unsupported|not support|n't support|deprecated|not (allowed|permitted|enabled|implemented)"
    r"|unknown (name|field|param)|unrecogni[sz]ed|unexpected field"
)
_CAP = re.compile(
    r"max_?(completion_?|new_?|output_?)?tokens|(output|completion) tokens"
    r"|(in|for) the (completion|output)|maximum tokens"
)
_LOGPROBS = re.compile(r"log[ _-]?prob|top_n_tokens")
_RANGE = re.compile(r"[<>]=?|at most|less than|greater than|between|range|maximum|max allowed")
_ABOVE_ZERO = re.compile(r"positive|greater than 0|> 0")
_LOWEST_TEMPERATURE = 0.01
_FEWER_LOGPROBS = (5, 1, 0)
_OPTIONAL = ("stream_options", "store")


@dataclass(frozen=True, slots=True, kw_only=True)
class RequestFields:
    """What one endpoint takes. Nothing that the user set is given up, but for a temperature."""

    is_cap_fixed: bool
    """Whether the user set `max_tokens`."""
    cap_field: str = "max_tokens"
    """Ollama ignores `max_completion_tokens` in silence, so the other is tried first."""
    refused_cap: int | None = None
    """A cap this high does not fit the context. With none, the server uses what room is left."""
    top_logprobs: int = TOP_LOGPROBS
    lowest_temperature: float = 0.0
    unsupported: frozenset[str] = frozenset()

    def cap(self, call: Call) -> int | None:
        fits = self.is_cap_fixed or self.refused_cap is None or call.max_tokens < self.refused_cap
        return call.max_tokens if fits else None

    def sampling(self, call: Call) -> dict[str, Any]:
        return self.optional(temperature=max(call.temperature, self.lowest_temperature))

    def tools(self, call: Call) -> list[Tool]:
        return list(call.own_tools) if "tools" in self.unsupported else call.tools

    def optional(self, **fields: Any) -> dict[str, Any]:
        return {name: value for name, value in fields.items() if name not in self.unsupported}

    def corrected(self, call: Call, sent: dict[str, Any], response: Response) -> "RequestFields":
        """What to try next. The same fields, if the response is no complaint about one."""
        problem = response.problem
        if not problem:
            return self
        if (problem.status if response.status < 300 else response.status) in (401, 429):
            return self
        words = f"{dig(problem.fields, 'param')} {problem.codes} {problem.message[:2000]}".lower()
        is_unsupported = _UNSUPPORTED.search(words)
        if _LOGPROBS.search(words) and call.options.logprobs and self.top_logprobs:
            fewer = next(n for n in _FEWER_LOGPROBS if n < self.top_logprobs)
            return replace(
                self, top_logprobs=fewer if _RANGE.search(words) or not is_unsupported else 0
            )
        if is_unsupported and "max_tokens" in words and "max_tokens" in sent:
            return replace(self, cap_field="max_completion_tokens")
        if "temperature" in words and "temperature" in sent:
            if sent["temperature"] == 0 and _ABOVE_ZERO.search(words):
                return replace(self, lowest_temperature=_LOWEST_TEMPERATURE)
            if is_unsupported or sent["temperature"] == 0:
                return self._without("temperature")
        for name in _OPTIONAL:
            if name in sent and re.search(rf"\b{name}\b", words):
                return self._without(name)
        if "tool" in words and "tools" in sent and not call.own_tools:
            return self._without("tools")
        if _CAP.search(words) and self.cap(call):
            return replace(self, refused_cap=call.max_tokens)
        return self

    def _without(self, name: str) -> "RequestFields":
        return replace(self, unsupported=self.unsupported | {name})
