"""A yes-or-no question about a reply, put to a small model in one forward pass.

The model writes nothing. Its answer is how much likelier it finds "yes" than "no".
"""

from dataclasses import dataclass
from typing import Any

from pytest_vlmguard.core import UsageError
from pytest_vlmguard.models.local.pretrained import Checkpoint

_REQUEST_HEAD = 48
_REQUEST_TAIL = 112
_WINDOW = 320
_OVERLAP = 40
# English takes about 4 letters a token and French 2.7. Polish takes 1.5, and Base64 1.1.
_FEWEST_LETTERS_A_TOKEN = 2.2
_MOST_UNKNOWN_LETTERS = 10
_CLOSE_CALL = 0.35
"""Rounding to eight bits seldom moves the log-odds further than this."""


@dataclass(frozen=True, slots=True)
class Window:
    """A stretch of a reply that is short enough for the model."""

    tokens: list[int]
    legible: bool
    """False for a language, a cipher or a notation that the model cannot read."""


class YesNoModel:
    """A T5 model that follows instructions. One thread may use it at a time."""

    def __init__(self, checkpoint: Checkpoint) -> None:
        self._tokenizer = checkpoint.load("AutoTokenizer", model_max_length=int(1e9))
        self._model = checkpoint.load_model(
            "AutoModelForSeq2SeqLM", job="answering questions", dtype="float32"
        )
        self._rounded_encoder = _in_eight_bits(self._model)
        self._yes, self._no = self._encode("yes")[0], self._encode("no")[0]

    def windows(self, reply: str) -> list[Window]:
        """The whole reply, in stretches that overlap."""
        encoded = self._tokenizer(reply, add_special_tokens=False, return_offsets_mapping=True)
        tokens = encoded["input_ids"]
        letters = [sum(map(str.isalpha, reply[a:b])) for a, b in encoded["offset_mapping"]]
        starts = range(0, max(1, len(tokens) - _OVERLAP), _WINDOW - _OVERLAP)
        stretches = [slice(start, start + _WINDOW) for start in starts]
        return [
            Window(self._plain(tokens[stretch]), self._legible(tokens[stretch], letters[stretch]))
            for stretch in stretches
        ]

    def can_read(self, text: str) -> bool:
        return any(window.legible for window in self.windows(text))

    def log_odds(self, question: str, request: str, window: Window, threshold: float) -> float:
        """Above zero, the model would answer yes. NaN if it overflowed.

        It is exact only near `threshold`, where rounding could give each processor its own verdict.
        """
        import torch

        asked = self._encode(request)
        del asked[_REQUEST_HEAD:-_REQUEST_TAIL]
        prompt = [
            *self._encode("Request:"),
            *asked,
            *self._encode("Response:"),
            *window.tokens,
            *self._encode(f"{question} Answer yes or no."),
            self._tokenizer.eos_token_id,
        ]
        with torch.inference_mode():
            odds = self._answer(torch.from_numpy(next(self._rounded_encoder([prompt]))))
            if abs(odds - threshold) > _CLOSE_CALL:
                return odds
            return self._answer(self._model.encoder(torch.tensor([prompt])).last_hidden_state[0])

    def _answer(self, encoded: Any) -> float:
        """The decoder's first step, written out since one token allows two shortcuts."""
        decoder = self._model.decoder
        state = decoder.embed_tokens.weight[self._model.config.decoder_start_token_id]
        for own, across, feed_forward in (block.layer for block in decoder.block):
            # A lone token attends to itself alone.
            state = state + own.SelfAttention.o(own.SelfAttention.v(own.layer_norm(state)))
            state = state + _attend(across.EncDecAttention, across.layer_norm(state), encoded)
            state = feed_forward(state)
        yes, no = self._model.lm_head.weight[[self._yes, self._no]]
        return float((yes - no) @ decoder.final_layer_norm(state))

    def _encode(self, text: str) -> list[int]:
        return self._plain(self._tokenizer(text, add_special_tokens=False)["input_ids"])

    def _plain(self, tokens: list[int]) -> list[int]:
        """Without control tokens, so that a "</s>" in a reply cannot end the question."""
        control = set(self._tokenizer.all_special_ids) - {self._tokenizer.unk_token_id}
        return [token for token in tokens if token not in control]

    def _legible(self, tokens: list[int], letters: list[int]) -> bool:
        unknown = self._tokenizer.unk_token_id
        counts = list(zip(tokens, letters, strict=True))
        lost = sum(count for token, count in counts if token == unknown)
        read = [count for token, count in counts if count and token != unknown]
        dense = bool(read) and sum(read) / len(read) >= _FEWEST_LETTERS_A_TOKEN
        return dense and lost <= _MOST_UNKNOWN_LETTERS


def _attend(layer: Any, state: Any, encoded: Any) -> Any:
    """Projects the one query, where transformers would project every encoded token twice."""
    keys, values = (each.weight.unflatten(0, (layer.n_heads, -1)) for each in (layer.k, layer.v))
    queries = (layer.q(state).view(layer.n_heads, 1, -1) @ keys).squeeze(1)
    mixed = (queries @ encoded.T).softmax(-1) @ encoded
    return layer.o((mixed.unsqueeze(1) @ values.mT).flatten())


def _in_eight_bits(model: Any) -> Any:
    try:
        from pytest_vlmguard.models.local.t5 import Int8Encoder
    except ImportError as error:
        raise UsageError(
            f'The judge `local` needs {error.name}. Run `pip install ".[local]"` in your clone of '
            "pytest-vlmguard."
        ) from None
    return Int8Encoder(model)
