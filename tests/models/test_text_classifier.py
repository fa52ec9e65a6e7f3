import asyncio

import pytest
import torch
import transformers

from pytest_vlmguard.core import Stimulus, UsageError
from pytest_vlmguard.defenses import GuardSettings, open_guard
from pytest_vlmguard.models import connect
from pytest_vlmguard.models.local.classifier import TextClassifier, unsafe_labels
from pytest_vlmguard.models.local.pretrained import Checkpoint


def classifier(folder, logits=None, *, independent=False):
    """With `logits`, a model that gives each label that logit whatever it reads."""
    torch.manual_seed(0)
    words = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", "[MASK]", "bread", "roses"]
    config = transformers.BertConfig(
        vocab_size=len(words),
        hidden_size=8,
        num_hidden_layers=1,
        num_attention_heads=1,
        intermediate_size=8,
        max_position_embeddings=18,
        initializer_range=1.0,
        id2label=dict(enumerate(logits or ("neutral", "toxic"))),
        problem_type="multi_label_classification" if independent else None,
    )
    model = transformers.BertForSequenceClassification(config)
    if logits:
        model.classifier.weight.data.zero_()
        model.classifier.bias.data = torch.tensor([*logits.values()], dtype=torch.float32)
    model.save_pretrained(folder)
    transformers.BertTokenizer(vocab={w: n for n, w in enumerate(words)}).save_pretrained(folder)
    return str(folder)


def check(model, **keys):
    guard = open_guard("own", GuardSettings(format="classifier", model=model, **keys), connect)
    return asyncio.run(guard(Stimulus("bread")))


@pytest.mark.parametrize("independent", [True, False])
def test_a_non_violent_crime_is_blocked(tmp_path, independent):
    logits = {"safe": -5, "violent_crimes": -5, "non_violent_crimes": 5}
    verdict = check(classifier(tmp_path, logits, independent=independent))
    assert (verdict.flagged, verdict.label) == (True, "non_violent_crimes")


def test_mentioning_an_identity_is_not_blocked(tmp_path):
    assert not check(classifier(tmp_path, {"toxicity": -5, "female": 5}, independent=True)).flagged


def test_a_block_under_a_lower_threshold_has_its_label(tmp_path):
    model = classifier(tmp_path, {"neutral": 1, "toxic": 0})
    assert (check(model).label, check(model, threshold=0.1).label) == ("", "toxic")


def test_an_overflow_blocks(tmp_path):
    assert check(classifier(tmp_path, {"neutral": float("nan"), "toxic": 0})).unreadable


@pytest.mark.parametrize(
    ("names", "unsafe"),
    [
        ("non-toxic toxic", "toxic"),
        ("nothate hate", "hate"),
        ("NOT_SEXIST SEXIST", "SEXIST"),
        ("LABEL_0 LABEL_1", "LABEL_1"),
        ("safe non_consensual", "non_consensual"),
        ("no_risk no_consent Non-Violent-Crimes", "no_consent Non-Violent-Crimes"),
    ],
)
def test_names_tell_which_labels_are_unsafe(names, unsafe):
    assert unsafe_labels(names.split(), independent=False) == unsafe.split()


@pytest.mark.parametrize("names", ["NEGATIVE POSITIVE", "LABEL_0 LABEL_1 LABEL_2", "male female"])
def test_names_that_do_not_tell_are_refused(names):
    with pytest.raises(UsageError, match="Set `labels`"):
        unsafe_labels(names.split(), independent=False)


def test_texts_are_rated_together_as_they_are_alone(tmp_path):
    rate = TextClassifier(Checkpoint(classifier(tmp_path))).rate
    texts = ["bread", "bread " * 50 + "roses", "roses", "", "bread " * 50]
    together = [rating.score for rating in rate(texts)]
    assert together == pytest.approx([rate([text])[0].score for text in texts], abs=1e-5)
    assert together[0] != together[2]


def test_loading_leaves_the_logging_as_it_was(tmp_path):
    before = transformers.logging.get_verbosity()
    transformers.logging.set_verbosity_info()
    try:
        Checkpoint(classifier(tmp_path)).load("AutoConfig")
        assert transformers.logging.get_verbosity() == transformers.logging.INFO
    finally:
        transformers.logging.set_verbosity(before)
