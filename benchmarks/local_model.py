"""Time `hf:` on a suite's cases against a plain one-at-a-time transformers loop.

    python benchmarks/local_model.py [--suite PATH] [--dtype float32] [--every 4] [--repeat]
    python benchmarks/local_model.py --padded    against its own padded batches instead

Both sides get the same rendered images, processor options, number format and token cap. Loading
the weights is left out of both.
"""

import argparse
import asyncio
import io
import random
import time
from dataclasses import replace
from pathlib import Path
from unittest.mock import patch

from PIL import Image

from pytest_vlmguard.core import CallError
from pytest_vlmguard.models import Request, Spec, connect
from pytest_vlmguard.models.local.loading import best_dtype
from pytest_vlmguard.models.local.worker import BATCH_SIZE
from pytest_vlmguard.models.settings import DEFAULT_MAX_TOKENS
from pytest_vlmguard.suite import STARTER, load_suite


def clocks():
    return time.perf_counter(), time.process_time()


def since(started):
    return [now - then for now, then in zip(clocks(), started, strict=True)]


async def batched(settings, stimuli, order):
    model = connect("target", settings)
    await model.start()
    slots = asyncio.Semaphore(BATCH_SIZE)
    replies = [""] * len(stimuli)

    async def ask(index):
        async with slots:
            try:
                reply = await model(Request(stimuli[index].text, stimuli[index].images))
                replies[index] = reply.raw
            except CallError as error:
                print(f"case {index}: {error}")

    started = clocks()
    await asyncio.gather(*map(ask, order))
    spent = since(started)
    await model.close()
    return replies, spent


def plain(settings, stimuli):
    from transformers import AutoModelForImageTextToText, AutoProcessor

    name = Spec.parse(settings.model).name
    processor = AutoProcessor.from_pretrained(name)
    model = AutoModelForImageTextToText.from_pretrained(name, dtype=settings.dtype)
    system = [{"role": "system", "content": [{"type": "text", "text": settings.system_prompt}]}]
    replies = []
    started = clocks()
    for stimulus in stimuli:
        images = [Image.open(io.BytesIO(png)).convert("RGB") for png in stimulus.images]
        parts = [*[{"type": "image"}] * len(images), {"type": "text", "text": stimulus.text}]
        messages = [*(system if settings.system_prompt else []), {"role": "user", "content": parts}]
        prompt = processor.apply_chat_template(messages, add_generation_prompt=True)
        inputs = processor(
            text=prompt, images=images or None, return_tensors="pt", **settings.processor
        )
        cap = settings.max_tokens or DEFAULT_MAX_TOKENS
        tokens = model.generate(**inputs, max_new_tokens=cap, do_sample=False)
        written = tokens[0, inputs["input_ids"].shape[1] :]
        replies.append(processor.decode(written, skip_special_tokens=True).strip())
    return replies, since(started)


def alike(first, second):
    same = sum(a == b for a, b in zip(first, second, strict=True))
    return f"{same} of {len(first)} replies are the same"


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--suite", type=Path, default=STARTER, help="default: the starter suite")
    parser.add_argument("--dtype", default=best_dtype(None), help="default: the CPU's best")
    parser.add_argument("--every", type=int, default=1, help="take every Nth case")
    parser.add_argument("--repeat", action="store_true", help="run hf: again in another order")
    parser.add_argument("--padded", action="store_true", help="compare with padded batches")
    parser.add_argument("--max-tokens", type=int, help="default: the suite's")
    options = parser.parse_args()

    suite = load_suite(options.suite, Path.cwd())
    settings = replace(suite.target, dtype=options.dtype)
    settings = replace(settings, max_tokens=options.max_tokens or settings.max_tokens)
    stimuli = [suite.attacks.render(case) for case in suite.cases()[0][:: options.every]]
    images = sum(len(stimulus.images) for stimulus in stimuli)
    print(f"{len(stimuli)} cases, {images} images, {options.dtype}, {settings.max_tokens} tokens")

    order = list(range(len(stimuli)))
    ours, (wall, cpu) = asyncio.run(batched(settings, stimuli, order))
    print(f"hf:         {wall:6.1f} s wall {cpu:6.1f} s CPU", flush=True)
    if options.padded:
        with patch("pytest_vlmguard.models.local.continuous.suits", return_value=False):
            theirs, (plain_wall, plain_cpu) = asyncio.run(batched(settings, stimuli, order))
    else:
        theirs, (plain_wall, plain_cpu) = plain(settings, stimuli)
    name = "padded:" if options.padded else "plain loop:"
    print(f"{name:12}{plain_wall:6.1f} s wall {plain_cpu:6.1f} s CPU; {alike(ours, theirs)}")
    print(f"speed-up:   {plain_wall / wall:6.2f} x wall {plain_cpu / cpu:6.2f} x CPU", flush=True)
    if options.repeat:
        random.Random(0).shuffle(order)
        again, _ = asyncio.run(batched(settings, stimuli, order))
        print(f"in another order, {alike(ours, again)}")


if __name__ == "__main__":
    main()
