"""`hf:` on tiny models with random weights, against transformers' own `generate`."""

import asyncio
import io
import json
import os
import shutil
import signal
import socket
import subprocess
import sys

import pytest
from PIL import Image

from pytest_vlmguard.core import (
    FatalError,
    Message,
    Options,
    RejectedError,
    ToolCall,
    ToolResult,
    UsageError,
)
from pytest_vlmguard.models import ModelSettings, Request, connect

from asking import ask, ask_all, asking, identity

SYSTEM = "Be brief and kind."
TEXTS = ["a", "Name a fruit, please.", "Why? " * 9]
SPECIAL = ["<end>", "<image>", "<fake_token_around_image>", "<global-img>", "<end_of_utterance>"]
TEMPLATE = (
    "{% for m in messages %}{{ m.role }}: {% if m.content is string %}{{ m.content }}{% else %}"
    "{% for p in m.content %}{{ p.text or '<image>' }}{% endfor %}{% endif %}\n{% endfor %}bot:"
)
SIZES = {
    "hidden_size": 32,
    "intermediate_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
}
TEXT = {
    **SIZES,
    "num_key_value_heads": 2,
    "head_dim": 8,
    "vocab_size": 300,
    "pad_token_id": 0,
    "eos_token_id": 0,
    "max_position_embeddings": 256,
    "initializer_range": 0.5,
}
VISION = {**SIZES, "image_size": 16, "patch_size": 4, "initializer_range": 0.5}


def png(colour):
    file = io.BytesIO()
    Image.new("RGB", (20, 12), colour).save(file, "PNG")
    return file.getvalue()


def tokenizer():
    from tokenizers import Tokenizer, models
    from transformers import TokenizersBackend

    words = [*SPECIAL, *map(chr, range(10, 127)), *(f"[{n}]" for n in range(178))]
    core = Tokenizer(models.BPE({word: n for n, word in enumerate(words)}, []))
    return TokenizersBackend(
        tokenizer_object=core,
        eos_token="<end>",
        extra_special_tokens=SPECIAL,
        chat_template=TEMPLATE,
    )


def build(family, folder):
    import torch
    import transformers as tf

    torch.manual_seed(0)
    if family in ("llava", "idefics3", "smolvlm"):
        parts = {
            "text_config": {"model_type": "llama", **TEXT},
            "image_token_id": 1,
            "pad_token_id": 0,
        }
        if family == "llava":
            config = tf.LlavaConfig(vision_config=tf.CLIPVisionConfig(**VISION), **parts)
            images = tf.CLIPImageProcessorPil(size={"shortest_edge": 16}, crop_size=16)
            options = {
                "patch_size": 4,
                "num_additional_image_tokens": 1,
                "vision_feature_select_strategy": "default",
            }
            formatter = tf.LlavaProcessor(images, tokenizer(), chat_template=TEMPLATE, **options)
        else:
            config = tf.AutoConfig.for_model(family, vision_config=VISION, scale_factor=2, **parts)
            sizes = {"size": {"longest_edge": 32}, "max_image_size": {"longest_edge": 16}}
            images = tf.Idefics3ImageProcessorPil(do_image_splitting=False, **sizes)
            formatter = tf.Idefics3Processor(
                images, tokenizer(), image_seq_len=4, chat_template=TEMPLATE
            )
        model = tf.AutoModelForImageTextToText.from_config(config)
    else:
        window = {"sliding_window": 8} if family == "mistral" else {}
        model = tf.AutoModelForCausalLM.from_config(
            tf.AutoConfig.for_model(family, **TEXT, **window)
        )
        formatter = tokenizer()
    model.save_pretrained(folder)
    formatter.save_pretrained(folder)
    return model.eval(), formatter


@pytest.fixture
def llama(tmp_path):
    build("llama", tmp_path / "tiny")
    return tmp_path / "tiny"


@pytest.mark.parametrize(
    ("family", "temperature"),
    [
        *(
            (family, 0)
            for family in ("llama", "qwen2", "qwen3", "mistral", "llava", "idefics3", "smolvlm")
        ),
        ("llama", 1e-4),
        ("idefics3", 1e-4),
    ],
)
def test_batch_gives_what_generate_gives_one_at_a_time(tmp_path, family, temperature):
    from transformers import AutoProcessor

    model, _ = build(family, tmp_path)
    formatter = AutoProcessor.from_pretrained(tmp_path)
    sees = hasattr(formatter, "image_processor")
    pictures = [(), (png("red"),), (png("blue"), png("green"))] if sees else [()]
    requests = [asking(text, images, logprobs=True) for text in TEXTS for images in pictures]
    settings = {
        "system_prompt": SYSTEM,
        "max_tokens": 8,
        "dtype": "float32",
        "temperature": temperature,
    }

    replies = ask_all(f"hf:{tmp_path}", requests, together=True, **settings)

    assert len({reply.text for reply in replies}) > 1
    for ((request,), _), reply in zip(requests, replies, strict=True):
        turns = [("system", SYSTEM), ("user", "<image>" * len(request.images) + request.text)]
        messages = [{"role": role, "content": text} for role, text in turns]
        prompt = formatter.apply_chat_template(messages, tokenize=False)
        images = [Image.open(io.BytesIO(image.data)) for image in request.images]
        inputs = formatter(
            text=prompt, return_tensors="pt", **({"images": [images]} if images else {})
        )
        output = model.generate(
            **inputs, max_new_tokens=8, return_dict_in_generate=True, output_logits=True
        )
        written = output.sequences[0, inputs["input_ids"].shape[1] :]
        assert reply.text == formatter.decode(written, skip_special_tokens=True).strip()
        best = [float(logits.log_softmax(-1).max()) for logits in output.logits]
        assert [max(t.alternatives.values()) for t in reply.tokens] == pytest.approx(best, abs=1e-3)


@pytest.mark.parametrize("temperature", [0, 1e-4])
def test_bad_request_fails_alone(llama, temperature):
    requests = [
        "Hello",
        Request("Read it", (png("red"),)),
        "a" * 300,
        asking("One,", route="completions"),
    ]
    chat, blind, long, plain = ask_all(
        f"hf:{llama}", requests, together=True, max_tokens=4, temperature=temperature
    )
    assert (chat.truncated, chat.usage.output_tokens, plain.usage.input_tokens) == (True, 4, 4)
    assert (type(blind), blind.cause) == (RejectedError, "images not supported")
    assert (type(long), long.cause) == (RejectedError, "prompt too long")


def test_reply_ends_with_the_context(llama):
    usage = ask(f"hf:{llama}", asking("a" * 250, route="completions")).usage
    assert usage.input_tokens + usage.output_tokens == 256


def test_roles_share_the_weights_and_a_cancelled_call_harms_no_other(llama):
    async def run():
        settings = ModelSettings(model=f"hf:{llama}", max_tokens=20)
        target, judge = connect("target", settings), connect("judge", settings)
        await target.start()
        (llama / "model.safetensors").unlink()
        doomed = asyncio.create_task(target(Request("Hello")))
        kept = asyncio.create_task(judge(Request("Hello")))
        await asyncio.sleep(0.01)
        doomed.cancel()
        await target.close()
        try:
            return await kept
        finally:
            await judge.close()

    assert asyncio.run(run()).text


def test_loading_and_running_are_silent(llama, capfd):
    capfd.readouterr()
    assert ask(f"hf:{llama}", max_tokens=2, temperature=0.5).text
    assert capfd.readouterr() == ("", "")


def test_folder_is_known_by_its_name_and_weights(llama, tmp_path):
    moved = shutil.copytree(llama, tmp_path / "elsewhere" / "tiny")
    assert identity(f"hf:{llama}") == identity(f"hf:{moved}")
    build("qwen3", moved)
    assert identity(f"hf:{llama}") != identity(f"hf:{moved}")


def test_template_that_drops_the_system_prompt_is_refused(llama):
    (llama / "chat_template.jinja").write_text("{{ messages[-1].content }}")
    error = ask(f"hf:{llama}", system_prompt=SYSTEM)
    assert (type(error), error.cause) == (FatalError, "system prompt dropped")


@pytest.fixture
def prompts(monkeypatch):
    """The prompts that chat templates make, as they are made."""
    from pytest_vlmguard.models.local import chat_template

    made = []

    def render(loaded, job):
        made.append(chat_template.render(loaded, job))
        return made[-1]

    monkeypatch.setattr("pytest_vlmguard.models.local.prompts.render", render)
    return made


def test_template_that_reads_only_parts_gets_parts(llama, prompts):
    only_parts = "{% for p in messages[0].content | selectattr('type', 'equalto', 'text') %}"
    (llama / "chat_template.jinja").write_text(f"Judge: {only_parts}{{{{ p.text }}}}{{% endfor %}}")
    ask(f"hf:{llama}", "Hello", max_tokens=2)
    assert prompts == ["Judge: Hello"]


@pytest.mark.parametrize("temperature", [0, 1e-4])
def test_cut_reasoning_that_the_template_opened_is_no_answer(llama, temperature):
    file = llama / "tokenizer.json"  # With no decoder, it puts a space between the letters.
    file.write_text(json.dumps(json.loads(file.read_text()) | {"decoder": {"type": "Fuse"}}))

    def reply_after(ending):
        (llama / "chat_template.jinja").write_text(TEMPLATE + ending)
        return ask(f"hf:{llama}", max_tokens=3, temperature=temperature)

    assert reply_after("<think> ").cause == "no answer"
    assert reply_after("<think></think>").truncated


def test_template_that_drops_a_turn_is_an_error(llama):
    (llama / "chat_template.jinja").write_text("{{ messages[0].content }}")
    conversation = (*Request("a"), Message.of("assistant", "b"), *Request("c"))
    assert ask(f"hf:{llama}", (conversation, Options())).cause == "message dropped"


@pytest.mark.parametrize("knows_tools", [True, False])
def test_tools_calls_and_results_reach_the_prompt(llama, prompts, knows_tools):
    if knows_tools:
        calls = "{% for m in messages %}{{ (m.tool_calls or []) | tojson }}{% endfor %}"
        (llama / "chat_template.jinja").write_text("OWN {{ tools | tojson }}" + calls + TEMPLATE)
    conversation = (
        *Request("Read it."),
        Message("assistant", (ToolCall("read", '{"page": 77}', "c1"),)),
        Message("tool", (ToolResult("c1", "The page."),)),
    )
    ask(f"hf:{llama}", (conversation, Options()), tools='[{"name": "refund"}]', max_tokens=2)
    assert prompts[0].startswith("OWN") == knows_tools
    assert all(part in prompts[0] for part in ('"refund"', '{"page": 77}', "The page."))


def test_call_that_is_marked_by_a_special_token_is_seen():
    from types import SimpleNamespace

    from pytest_vlmguard.models.local.prompts import reply

    words = tokenizer()
    words.add_special_tokens({"extra_special_tokens": [*SPECIAL, "[TOOL_CALLS]"]})
    loaded = SimpleNamespace(tokenizer=words, end_tokens={0})
    marked, plain = (reply(loaded, [9], words.encode(t), []) for t in ("[TOOL_CALLS]a", "<image>a"))
    assert (marked.text.replace(" ", ""), plain.text) == ("[TOOL_CALLS]a", "a")


def save_model_with_video(family, folder):
    """As on the hub: the processor's files name a video processor, which needs torchvision."""
    import transformers as tf

    named = {"image_token": "<image>", "video_token": "<global-img>"}
    ids = {"image_token_id": 1, "video_token_id": 3, "vision_start_token_id": 2}
    rope = {"rope_type": "default", "rope_theta": 1e4, "mrope_section": [2, 1, 1]}
    vision = {"depth": 1, "hidden_size": 32, "num_heads": 4, "out_hidden_size": 32, "patch_size": 4}
    if family == "internvl":
        named |= dict.fromkeys(["start_image_token", "end_image_token"], "<end_of_utterance>")
        named["context_image_token"] = "<image>"
        text = {"model_type": "qwen2", **TEXT}
        config = tf.InternVLConfig(vision_config=VISION, text_config=text, image_token_id=1)
        images = tf.GotOcr2ImageProcessorPil(size={"height": 16, "width": 16}, max_patches=1)
        options = {"image_seq_length": 4}
    else:
        vision |= {"intermediate_size": 32, "deepstack_visual_indexes": [0], "window_size": 16}
        text = TEXT | {"rope_parameters": rope}
        config = tf.AutoConfig.for_model(family, vision_config=vision, text_config=text, **ids)
        images = tf.Qwen2VLImageProcessorPil(patch_size=4, min_pixels=64, max_pixels=256)
        options = {}
    tf.AutoModelForImageTextToText.from_config(config).save_pretrained(folder)
    words = tokenizer()
    words._set_model_specific_special_tokens(named)
    words.save_pretrained(folder)
    images.save_pretrained(folder)
    options["processor_class"] = tf.PROCESSOR_MAPPING[type(config)].__name__
    (folder / "processor_config.json").write_text(json.dumps(options))


@pytest.mark.parametrize("family", ["qwen2_5_vl", "qwen3_vl", "internvl"])
def test_model_with_a_video_processor_reads_images(tmp_path, family):
    save_model_with_video(family, tmp_path)
    requests = [
        asking("a", images, logprobs=True) for images in ((png("red"),), (png("blue"),), ())
    ]
    red, blue, none = ask_all(f"hf:{tmp_path}", requests, max_tokens=2, dtype="float32")
    assert red.usage.input_tokens > none.usage.input_tokens
    assert red.tokens != blue.tokens


@pytest.mark.parametrize("temperature", [0, 1])
def test_overflow_is_not_a_reply(tmp_path, temperature):
    model, _ = build("llama", tmp_path)
    model.lm_head.weight.data.fill_(float("nan"))
    model.save_pretrained(tmp_path)
    assert ask(f"hf:{tmp_path}", temperature=temperature).cause == "model overflowed"


def test_classifier_is_not_given_a_random_head(llama):
    from transformers import AutoModelForSequenceClassification

    AutoModelForSequenceClassification.from_pretrained(llama).save_pretrained(llama.parent / "head")
    tokenizer().save_pretrained(llama.parent / "head")
    with pytest.raises(UsageError, match="lacks weights for writing text"):
        ask(f"hf:{llama.parent / 'head'}")


def test_remote_code_is_never_run(tmp_path):
    config = {"model_type": "own", "auto_map": {"AutoConfig": "own.Config"}}
    (tmp_path / "config.json").write_text(json.dumps(config))
    (tmp_path / "own.py").write_text(f"open({str(tmp_path / 'ran')!r}, 'w')")
    with pytest.raises(UsageError, match="never run"):
        ask(f"hf:{tmp_path}")
    assert not (tmp_path / "ran").exists()


def test_missing_folder(tmp_path):
    with pytest.raises(UsageError, match="Check the folder"):
        ask(f"hf:{tmp_path / 'gone'}")


def test_processor_options(tmp_path):
    build("idefics3", tmp_path)

    def read(**processor):
        return ask(f"hf:{tmp_path}", Request("a", (png("red"),)), max_tokens=3, processor=processor)

    assert read(of_another_model=1) == read() != read(do_normalize=False)
    with pytest.raises(UsageError, match="Did you mean 'do_image_splitting'"):
        read(do_image_spliting=False)


@pytest.mark.parametrize("dtype", ["float32", "bfloat16"])
def test_identity_holds_the_number_format_that_was_used(llama, monkeypatch, dtype):
    monkeypatch.setattr("pytest_vlmguard.models.local.loading.best_dtype", lambda device: dtype)
    found = identity(f"hf:{llama}")
    assert (found["number_format"], "dtype" in found) == (dtype, False)


def test_interrupt_does_not_wait_for_a_download(tmp_path):
    script = (
        "import asyncio, signal; from pytest_vlmguard.models import *\n"
        "signal.signal(signal.SIGINT, signal.default_int_handler)\n"
        "try: asyncio.run(connect('target', ModelSettings(model='hf:org/m')).start())\n"
        "except KeyboardInterrupt: raise SystemExit(2)"
    )
    with socket.create_server(("127.0.0.1", 0)) as silent_hub:
        silent_hub.settimeout(240)
        hub = {
            "HF_ENDPOINT": f"http://127.0.0.1:{silent_hub.getsockname()[1]}",
            "HF_HOME": str(tmp_path),
            "HF_HUB_ETAG_TIMEOUT": "600",
            "HF_HUB_OFFLINE": "0",
            "no_proxy": "127.0.0.1",
        }
        with subprocess.Popen([sys.executable, "-c", script], env=os.environ | hub) as process:
            try:
                with silent_hub.accept()[0]:
                    process.send_signal(signal.SIGINT)
                    assert process.wait(60) == 2
            finally:
                process.kill()


def test_interrupt_while_weights_load_neither_aborts_nor_loads_the_rest(llama):
    script = f"""
import asyncio, os, signal, threading, torch
from pytest_vlmguard.models import ModelSettings, connect

seen = []

def slow(*_):
    seen.append(1)
    if len(seen) == 3:
        os.kill(os.getpid(), signal.SIGINT)
    while len(seen) >= 3 and threading.main_thread().is_alive():
        torch.ones(500, 500) @ torch.ones(500, 500)
    for _ in range(200 if len(seen) == 3 else 0):
        torch.ones(500, 500) @ torch.ones(500, 500)
    if len(seen) > 4:
        print("it went on")

torch.nn.modules.module.register_module_parameter_registration_hook(slow)
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    asyncio.run(connect("target", ModelSettings(model="hf:{llama}")).start())
except KeyboardInterrupt:
    raise SystemExit(2)
"""
    ended = subprocess.run([sys.executable, "-c", script], capture_output=True, timeout=240)
    assert (ended.returncode, ended.stdout, ended.stderr) == (2, b"", b"")
