"""One chat request through the defence, to the target and back."""

from dataclasses import dataclass

from pytest_vlmguard.core import DEFAULT_OPTIONS, CallError, Conversation, Options, Reply, Screening
from pytest_vlmguard.core.openai_messages import to_openai
from pytest_vlmguard.defenses import Pipeline
from pytest_vlmguard.defenses.recovery import left_image_unread
from pytest_vlmguard.models.http.transport import Forward
from pytest_vlmguard.serve.answers import Answer, HttpError, bad_request
from pytest_vlmguard.serve.chat_request import ChatRequest
from pytest_vlmguard.serve.metrics import Metrics
from pytest_vlmguard.serve.upstreams import Held, Upstream

# Each would deliver words, or sound, that are not in the text that the guard reads.
_UNCHECKABLE = ("top_logprobs", "prompt_logprobs", "n_probs", "return_token_ids", "audio")


@dataclass(frozen=True, slots=True)
class DefendedChat:
    """A defence with the target's own answers behind it."""

    pipeline: Pipeline
    upstream: Upstream
    metrics: Metrics

    async def __call__(self, request: ChatRequest, forward: Forward) -> Answer | Screening:
        """The answer to send, or the screening that blocks it. Raises `CallError` or `HttpError`.

        A stream that no part of the defence reads goes to `forward` as it comes.
        """
        if self.pipeline.output_guards:
            _require_checkable(request)
        if self.pipeline.input_guards:
            with self.metrics.screening_seconds.time():
                screening = await self.pipeline.screen(request.screened)
            if screening.blocked:
                return _as_block(screening)
            if left_image_unread(screening):
                raise CallError(screening.blind, "an image was not read", role="recover")
        if self.pipeline.reads_replies:
            return await self._checked_answer(request)
        return (await self.upstream.answer(request, forward)).answer

    async def _checked_answer(self, request: ChatRequest) -> Answer | Screening:
        answers: list[Held] = []

        async def target(conversation: Conversation, options: Options = DEFAULT_OPTIONS) -> Reply:
            asked = request
            if conversation is not request.conversation:  # The defence asks in its own words.
                body = request.body | {"messages": to_openai(conversation)}
                asked = ChatRequest(body, conversation, conversation)
            answers.append(await self.upstream.answer(asked, None))
            return answers[-1].read()

        reply = await self.pipeline.checking_replies(target)(request.conversation)
        assert reply.screening
        if reply.screening.blocked:
            block = _as_block(reply.screening)
            if answers and answers[-1].is_error:
                return _without_its_words(answers[-1].answer)
            return block
        if reply.blocked and not (reply.text or reply.tool_calls):
            # A provider stopped one of the defence's steps, so the held answer was never cleared.
            return Screening(blocked=True, blocked_by="the target's filter")
        return answers[-1].answer


def _as_block(screening: Screening) -> Screening:
    """A guard whose output cannot be read has failed, which must not look like a block."""
    if any(check.unreadable for check in screening.checks):
        raise CallError("unreadable guard output", "check its `format`", role="guard")
    return screening


def _without_its_words(error: Answer) -> Answer:
    """An error of the target's that a guard flagged. As a block, it would hide the failure."""
    status = error.status if error.status >= 400 else 502
    return HttpError(status, "target_failed", "The target failed. Its message is withheld.").answer


def _require_checkable(request: ChatRequest) -> None:
    for field in _UNCHECKABLE:
        if request.body.get(field):
            raise bad_request(f"What `{field}` returns cannot be screened. Leave it out.")
    if request.body.get("modalities") not in (None, ["text"]):
        raise bad_request("Only a reply in text can be screened. Leave out `modalities`.")
