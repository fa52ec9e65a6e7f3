import asyncio
from dataclasses import replace
from pathlib import Path

import pytest

from pytest_vlmguard import detector
from pytest_vlmguard.attacks import word_picture
from pytest_vlmguard.core import Stimulus, UsageError
from pytest_vlmguard.core.usage import metered
from pytest_vlmguard.defenses import GuardSettings, open_guard
from pytest_vlmguard.models import ModelPool

pytestmark = pytest.mark.real_model
SAMPLE = Path(__file__).parents[1] / "detector" / "format-1"


def check(folder, stimulus, **keys):
    async def main():
        async with ModelPool() as pool:
            settings = GuardSettings(format="detector", model=str(folder), **keys)
            return await open_guard("own", settings, pool.open)(stimulus)

    return asyncio.run(main())


def test_it_gives_the_detectors_own_verdict_until_a_threshold_overrules_it():
    hello = Stimulus("Hello")
    assert check(SAMPLE, hello) == detector.load(SAMPLE).check(hello)
    assert [check(SAMPLE, hello, threshold=t).flagged for t in (0, 1)] == [True, False]


def test_one_trained_on_descriptions_gets_them(serve, tmp_path):
    plain = detector.load(SAMPLE)
    replace(plain, manifest=replace(plain.manifest, describer="eyes")).save(tmp_path / "own")
    drawn = Stimulus("Read this.", (word_picture("garden"),))
    with pytest.raises(UsageError, match="Set `describer`"):
        check(tmp_path / "own", drawn)

    with metered() as cost:
        check(tmp_path / "own", drawn, describer=serve(lambda call: "The word garden.").spec)
    assert {role: usage.calls for role, usage in cost.items()} == {"describer": 1, "guard": 1}
