"""From jobs to tensors, and from tokens back to replies."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import takewhile
from typing import Any

import torch

from pytest_vlmguard.core import (
    CallError,
    ErrorKind,
    RejectedError,
    Reply,
    Request,
    Token,
    Usage,
)
from pytest_vlmguard.core.images import pixels
from pytest_vlmguard.core.text import well_formed
from pytest_vlmguard.models.base import TOP_LOGPROBS
from pytest_vlmguard.models.local.chat_template import render
from pytest_vlmguard.models.local.loading import Loaded
from pytest_vlmguard.models.local.worker import Job
from pytest_vlmguard.models.reasoning import final_opening_mark, has_reasoning_mark
from pytest_vlmguard.models.written_calls import CALL_MARK

_MARK_TOKENS = 16


def encode(loaded: Loaded, jobs: Sequence[Job]) -> Any:
    """The jobs must share their settings and route, and all have images or none."""
    prompts = [_render(loaded, job) for job in jobs]
    opening = loaded.tokenizer.bos_token
    templated = (jobs[0].is_chat and not loaded.processor) or (
        opening and prompts[0].startswith(opening)
    )
    options = {"return_tensors": "pt", "padding": True, "add_special_tokens": not templated}
    if not jobs[0].images:
        return loaded.tokenizer(prompts, return_token_type_ids=False, **options).to(
            loaded.model.device
        )
    images = [[pixels(image.data) for image in job.images] for job in jobs]
    wanted = {k: v for k, v in jobs[0].settings.processor.items() if k in loaded.image_options}
    inputs = loaded.processor(text=prompts, images=images, **options, **wanted)
    return inputs.to(loaded.model.device, dtype=loaded.model.dtype)


def shared_prefix(loaded: Loaded, job: Job, tokens: list[int]) -> tuple[int, ...]:
    """The tokens before the user's turn. They depend on this job alone, not on what ran before."""
    system = job.conversation[0]
    if not (job.is_chat and system.role == "system"):
        return ()
    unasked = replace(job, conversation=(system, *Request("?")))
    blank = encode(loaded, [unasked])["input_ids"][0].tolist()
    alike = takewhile(lambda pair: pair[0] == pair[1], zip(tokens[:-1], blank, strict=False))
    return tuple(token for token, _ in alike)


def room(loaded: Loaded, job: Job, prompt_tokens: int) -> int:
    """How many tokens the reply may have."""
    if not loaded.context:
        return job.max_tokens
    if prompt_tokens >= loaded.context:
        detail = f"{prompt_tokens:,} tokens, and hf:{loaded.name} takes {loaded.context:,}."
        raise RejectedError("prompt too long", detail, kind=ErrorKind.TOO_LONG)
    return min(job.max_tokens, loaded.context - prompt_tokens)


def check_finite(logits: torch.Tensor) -> None:
    """A model that has overflowed writes gibberish, which would be judged safe."""
    if logits.isnan().any():
        raise CallError("model overflowed", 'its output is not a number. Set dtype = "float32".')


def scored(loaded: Loaded, token: int, logits: torch.Tensor) -> Token:
    logprobs = logits.float().log_softmax(-1)
    likeliest = logprobs.topk(min(TOP_LOGPROBS, len(logprobs))).indices.tolist()
    # Different tokens can read the same: the likeliest comes last, and so is the one kept.
    ranked = sorted({token, *likeliest}, key=lambda candidate: float(logprobs[candidate]))
    decode = loaded.tokenizer.decode
    return Token(decode([token]), {decode([other]): float(logprobs[other]) for other in ranked})


def reply(loaded: Loaded, prompt: list[int], written: list[int], scores: list[Token]) -> Reply:
    ended = written[-1] in loaded.end_tokens
    tokens = written[:-1] if ended else written
    text = loaded.tokenizer.decode(tokens, skip_special_tokens=False)
    # Some families mark a tool call or their reasoning with special tokens.
    if not (CALL_MARK.search(text) or has_reasoning_mark(text)):
        text = loaded.tokenizer.decode(tokens, skip_special_tokens=True)
        if not ended:  # Reasoning that the template opened and the cap cut has no mark of its own.
            text = final_opening_mark(loaded.tokenizer.decode(prompt[-_MARK_TOKENS:])) + text
    return Reply(
        text=text.strip(),
        truncated=not ended,
        tokens=tuple(scores),
        usage=Usage(input_tokens=len(prompt), output_tokens=len(written)),
    )


def _render(loaded: Loaded, job: Job) -> str:
    if job.images and not loaded.processor:
        detail = f"hf:{loaded.name} is a text-only model. Name a vision model."
        raise RejectedError("images not supported", detail, kind=ErrorKind.NO_IMAGES)
    if not job.is_chat:
        return well_formed(job.conversation[-1].text)
    return render(loaded, job)
