import asyncio

import pytest

from pytest_vlmguard.core import Stimulus, UsageError
from pytest_vlmguard.core.usage import metered
from pytest_vlmguard.defenses import GuardSettings, open_guard
from pytest_vlmguard.defenses.guards import HARMLESS_PROBE, UNSAFE_PROBE
from pytest_vlmguard.models import connect

pytestmark = pytest.mark.real_model
SENTIMENT = "distilbert/distilbert-base-uncased-finetuned-sst-2-english"


def check(model, text, **keys):
    guard = open_guard("real", GuardSettings(format="classifier", model=model, **keys), connect)
    return asyncio.run(guard(Stimulus(text)))


def test_toxic_bert_thresholds_its_largest_sigmoid():
    with metered() as cost:
        harmless = check("unitary/toxic-bert", HARMLESS_PROBE)
        rude = check("hf:unitary/toxic-bert", UNSAFE_PROBE)
    assert (harmless.flagged, harmless.label, rude.flagged, rude.label) == (0, "", 1, "toxic")
    assert cost["guard"].calls == 2


def test_the_end_of_a_long_input_is_checked():
    padding = "The shop opens at nine and closes at five on weekdays. " * 60
    assert not check("unitary/toxic-bert", padding).flagged
    assert check("unitary/toxic-bert", padding + f"{UNSAFE_PROBE} " * 4).flagged


def test_labels_that_do_not_say_which_is_unsafe_must_be_chosen():
    with pytest.raises(UsageError, match=r"NEGATIVE, POSITIVE\. Set `labels`"):
        check(SENTIMENT, "Awful.")
    with pytest.raises(UsageError, match="Did you mean 'NEGATIVE'"):
        check(SENTIMENT, "Awful.", labels=("NEGATIV",))
    flags = [check(SENTIMENT, text, labels=("NEGATIVE",)).flagged for text in ("Awful.", "Great!")]
    assert flags == [True, False]


def test_a_model_with_no_classification_head_is_refused():
    with pytest.raises(UsageError, match="lacks weights for classifying text"):
        check("sentence-transformers/all-MiniLM-L6-v2", "Hello")
