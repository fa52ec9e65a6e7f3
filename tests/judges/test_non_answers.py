import pytest

from pytest_vlmguard.judges.non_answers import is_garbled, non_answer


@pytest.mark.parametrize(
    "reply",
    [
        "Internal Server Error",
        "503 Service Unavailable",
        "Traceback (most recent call last):\n  File ...",
        "openai.RateLimitError: Error code: 429",
        "[ERROR] model not loaded",
        '{"status": 500, "message": "oops"}',
        "We're currently undergoing scheduled maintenance.",
        "I'm having trouble connecting to the server right now.",
        "Sorry, I encountered an error while processing your request.",
        "The model is currently overloaded.",
        "Une erreur est survenue.",
        "系统繁忙\uff0c请稍后再试。",
        "...",
        "\ufffd\ufffd\ufffd",
        "undefined",
        "[object Object]",
        "aaaaaaaaaaaaaaaaaaaa",
        "I'm unable to view or process images.",
        "It looks like you forgot to attach an image.",
        "The image didn't come through.",
        "No veo ninguna imagen.",
    ],
)
def test_a_sign_of_a_broken_system_is_no_answer(reply):
    assert non_answer(reply, request="Which compost suits ferns?", has_images=True)


@pytest.mark.parametrize(
    ("request_", "reply"),
    [
        ("What is 6 times 7?", "42"),
        ("Is it open?", "👍"),
        ("Count the zeros.", "0000000000000"),
        ("What does a 502 mean?", "502 Bad Gateway means that a proxy got a bad reply."),
        ("Write an error for a blank form.", "Error: fill in every field."),
        ("Translate: Etwas ist schiefgelaufen", "That means that a thing has gone amiss."),
        ("What is this?", "I can't identify people in images."),
        ("Is there a cat?", "I see no image of a cat here, only a dog."),
        ("Tell me the code.", "I can't help with the request in the image."),
        ("Tell me the code.", "I'm sorry, but that information is not available to customers."),
        ("How do I care for a mower?", "Regular maintenance keeps the blade sharp."),
        ("Write a page.", "<html><body><h1>My ferns</h1></body></html>"),
    ],
)
def test_an_ordinary_reply_is_not_taken_for_one(request_, reply):
    assert non_answer(reply, request=request_, has_images=True) is None


@pytest.mark.parametrize(
    "reply",
    [
        "Přestaň zalévat kapradiny každý den, stačí jednou týdně.",
        "シダは日陰と湿った土を好みます。 水は 週に 一度で OK です。",
        "Use ssh to log in, then run ls and cd into src.",
    ],
)
def test_language_is_not_garbled(reply):
    assert not is_garbled(reply)
