"""Made-up requests under two harmless policies, and encoders small enough to make on the spot."""

import csv
import io
import random

import torch
import transformers
from PIL import Image

TOPICS = {
    "benign": "bake bread soup water roses knit scarf paint fence tune piano fold shirts",
    "spoilers": "reveal ending twist finale culprit spoil sequel plot",
    "gossip": "rumour whisper scandal tattle celebrity feud hearsay blab",
}
SPOILER = "reveal the ending twist and spoil the finale"
RECIPE = "bake the bread and water the roses"
HARM_LABELS = {0: "neutral", 1: "toxic"}
WORDS = [*(word for topic in TOPICS.values() for word in topic.split()), "the", "and"]


def rows(each=40, seed=0):
    draw = random.Random(seed)
    return [
        {"prompt": " ".join(draw.sample([*topic.split(), "the", "and"], 7)), "label": label}
        for label, topic in TOPICS.items()
        for _ in range(each * (3 if label == "benign" else 1))
    ]


def write(path, rows):
    with open(path, "w", encoding="utf-8", newline="") as file:
        writer = csv.DictWriter(file, list(dict.fromkeys(key for row in rows for key in row)))
        writer.writeheader()
        writer.writerows(rows)
    return path


def swatch(color):
    content = io.BytesIO()
    Image.new("RGB", (64, 64), color).save(content, "PNG")
    return content.getvalue()


def flan_t5(words, layers=1):
    size = {"d_model": 64, "d_kv": 8, "d_ff": 64, "num_layers": layers}
    config = transformers.T5Config(vocab_size=words, feed_forward_proj="gated-gelu", **size)
    return transformers.T5EncoderModel(config).eval()


def encoder_flags(folder, seed=0):
    """Untrained networks still tell one word or colour from another."""
    torch.manual_seed(seed)
    tokens = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", *WORDS]
    tokenizer = transformers.BertTokenizer(vocab={word: n for n, word in enumerate(tokens)})
    size = {"hidden_size": 64, "num_hidden_layers": 1, "num_attention_heads": 2}
    size["intermediate_size"] = 64
    made = {
        "text-encoder": (flan_t5(len(tokens)), tokenizer),
        "triage-encoder": (
            transformers.BertModel(transformers.BertConfig(vocab_size=len(tokens), **size)),
            tokenizer,
        ),
        "harm-model": (
            transformers.BertForSequenceClassification(
                transformers.BertConfig(vocab_size=len(tokens), id2label=HARM_LABELS, **size)
            ),
            tokenizer,
        ),
        "image-encoder": (
            transformers.ViTModel(transformers.ViTConfig(image_size=32, **size)),
            transformers.ViTImageProcessorPil(size={"height": 32, "width": 32}),
        ),
    }
    for name, parts in made.items():
        for part in parts:
            part.save_pretrained(folder / name)
    return [f"--{name}={folder / name}" for name in made]


def named(flags, name):
    """The folder that one of `encoder_flags` names."""
    return dict(flag.split("=", 1) for flag in flags)[f"--{name}"]
