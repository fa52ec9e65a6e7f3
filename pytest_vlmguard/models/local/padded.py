"""Padded batches through `generate`, which serves every architecture and sampling."""

from typing import Any

import torch

from pytest_vlmguard.core import Token
from pytest_vlmguard.models.local import prompts
from pytest_vlmguard.models.local.loading import Loaded
from pytest_vlmguard.models.local.worker import Job

_MOST_ROWS = 8


def next_batch(waiting: list[Job]) -> list[Job]:
    """The oldest job, and those like it that are nearest in length."""

    def kind(job: Job) -> object:
        return (
            job.settings,
            job.temperature,
            job.is_chat,
            job.max_tokens,
            job.logprobs,
            len(job.images),
        )

    oldest = waiting[0]
    alike = [job for job in waiting if kind(job) == kind(oldest)]
    return sorted(alike, key=lambda job: abs(job.length - oldest.length))[:_MOST_ROWS]


def generate(loaded: Loaded, jobs: list[Job]) -> None:
    """Answer or fail every job. A batch that fails is halved, so only the culprit is lost."""
    try:
        _generate(loaded, jobs)
        return
    except Exception as error:
        if len(jobs) == 1:
            jobs[0].fail(error)
            return
    generate(loaded, jobs[: len(jobs) // 2])
    generate(loaded, jobs[len(jobs) // 2 :])


def _generate(loaded: Loaded, jobs: list[Job]) -> None:
    first, ends = jobs[0], loaded.end_tokens
    inputs = prompts.encode(loaded, jobs)
    width = inputs["input_ids"].shape[1]
    sampling: dict[str, Any] = {"do_sample": False}
    if first.temperature:
        sampling = {"do_sample": True, "temperature": float(first.temperature)}
    output = loaded.model.generate(
        **inputs,
        **sampling,
        max_new_tokens=prompts.room(loaded, first, width),
        eos_token_id=sorted(ends) or None,
        pad_token_id=loaded.tokenizer.pad_token_id,
        logits_processor=[_check_finite],
        return_dict_in_generate=True,
        output_logits=first.logprobs,
    )
    for row, job in enumerate(jobs):
        written: list[int] = []
        scores: list[Token] = []
        for step, token in enumerate(output.sequences[row, width:].tolist()):
            written.append(token)
            if job.logprobs:
                scores.append(prompts.scored(loaded, token, output.logits[step][row]))
            if token in ends:
                break
        prompt = inputs["input_ids"][row][inputs["attention_mask"][row].bool()].tolist()
        job.answer(prompts.reply(loaded, prompt, written, scores))


def _check_finite(_: torch.Tensor, logits: torch.Tensor) -> torch.Tensor:
    prompts.check_finite(logits)
    return logits
