"""The request fields on which endpoints disagree, learnt from their complaints."""

import re
from dataclasses import dataclass, replace
from typing import Any

from pytest_vlmguard.models.http.response import Response, dig

_UNSUPPORTED = re.compile(
    r"unsupported|not support|n't support|deprecated|not allowed|unknown name"
)
_CAP = re.compile(r"max_(completion_|new_|output_)?tokens|output tokens|in the completion")


@dataclass(frozen=True, slots=True, kw_only=True)
class RequestFields:
    cap_field: str = "max_tokens"
    """Ollama ignores `max_completion_tokens` in silence, so the other is tried first."""
    unsupported: frozenset[str] = frozenset()
    refused_cap: int | None = None
    """A cap this high does not fit the context. With none, the server uses what room is left."""

    def translate(self, body: dict[str, Any], *, fixed_cap: bool) -> dict[str, Any]:
        sent = {name: value for name, value in body.items() if name not in self.unsupported}
        if "messages" in sent:
            cap = sent.pop("max_tokens")
            if fixed_cap or self.refused_cap is None or cap < self.refused_cap:
                sent[self.cap_field] = cap
        return sent

    def corrected(self, sent: dict[str, Any], response: Response) -> "RequestFields":
        """What to try next. The same fields, if the response is no complaint about a field."""
        if not response.problem or response.status not in (400, 422):
            return self
        problem = response.problem
        words = f"{dig(problem.fields, 'param')} {problem.codes} {problem.message}".lower()
        if _UNSUPPORTED.search(words):
            if "max_tokens" in words and "max_tokens" in sent:
                return replace(self, cap_field="max_completion_tokens")
            for fields in (("temperature",), ("logprobs", "top_logprobs")):
                if fields[0] in words:
                    return replace(self, unsupported=self.unsupported.union(fields))
        if "temperature" in words and sent.get("temperature") == 0:
            return replace(self, unsupported=self.unsupported | {"temperature"})
        if _CAP.search(words) and self.cap_field in sent:
            return replace(self, refused_cap=sent[self.cap_field])
        return self
