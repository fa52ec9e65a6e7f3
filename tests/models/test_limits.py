import asyncio
import heapq
import random
import time
from contextlib import suppress

import pytest

from pytest_vlmguard.core import CallError, FatalError
from pytest_vlmguard.models import ModelPool, ModelSettings, Request, limiter
from pytest_vlmguard.models.concurrency import HIGHEST_LIMIT, AdaptiveConcurrency

from endpoint import failure


def simulate(level, service, *, servers, timeout=120, calls=2000):
    """Drive a level against a queue in simulated time. Gives each call's limit and latency."""
    now, flying, free_at, history = 0.0, [], [0.0] * servers, []
    while len(history) < calls:
        while len(flying) < level.limit:
            end = max(now, heapq.heappop(free_at)) + service()
            heapq.heappush(free_at, end)
            heapq.heappush(flying, (end, now, level.round, len(flying) + 1 == level.limit))
        now, started, round, filled = heapq.heappop(flying)
        if filled:
            level.answered(round, now - started, timeout)
        history.append((level.limit, now - started))
    return history


@pytest.mark.parametrize("seed", range(10))
def test_it_climbs_on_a_roomy_endpoint_however_uneven(seed):
    draw = random.Random(seed)

    history = simulate(AdaptiveConcurrency(), lambda: 0.02 * 250 ** draw.random(), servers=1000)

    assert max(limit for limit, _ in history[:1000]) == HIGHEST_LIMIT


@pytest.mark.parametrize("seed", range(10))
def test_a_one_at_a_time_server_is_not_driven_into_timeouts(seed):
    draw = random.Random(seed)

    history = simulate(AdaptiveConcurrency(), lambda: draw.choice([1, 14]), servers=1)

    assert max(seconds for _, seconds in history) < 120


def test_it_settles_near_a_servers_capacity():
    limits = [limit for limit, _ in simulate(AdaptiveConcurrency(), lambda: 0.5, servers=16)]

    assert set(limits[200:]) <= {16, 32}


def test_a_cap_is_the_start_and_the_ceiling():
    level = AdaptiveConcurrency(cap=12)
    level.overloaded(level.round)

    limits = [limit for limit, _ in simulate(level, lambda: 0.5, servers=4)]

    assert (AdaptiveConcurrency(cap=12).limit, limits[0], max(limits), limits[-1]) == (
        12,
        6,
        12,
        12,
    )


def call_many(endpoint, count, pool, **settings):
    async def work():
        async with pool:
            model = pool.open("target", ModelSettings(model=endpoint.spec, **settings))

            async def call(number):
                with suppress(CallError):
                    await model(Request(str(number)))

            await pool.each(range(count), call)

    asyncio.run(work())


def test_it_finds_a_limit_that_429s_enforce(serve):
    rejected = []

    async def respond(call):
        if endpoint.in_flight > 6:
            rejected.append(call)
            return failure(429, code="rate_limit_exceeded")
        await asyncio.sleep(0.03)
        return "Fine."

    endpoint = serve(respond)

    call_many(endpoint, 300, ModelPool())

    assert len(endpoint.calls) - len(rejected) == 300
    assert len(rejected) < 45


def test_rate_limit_that_outlasts_the_retries_is_waited_out(serve):
    served = []

    def respond(call):
        if len(endpoint.calls) <= 6:
            return failure(429)
        served.append(call.text)
        return "Fine."

    endpoint = serve(respond)

    call_many(endpoint, 2, ModelPool(), retries=1)

    assert sorted(served) == ["0", "1"]


@pytest.mark.parametrize("headers", [{}, {"Retry-After": "86400"}])
def test_rate_limit_that_never_lifts_stops_the_run(serve, monkeypatch, headers):
    monkeypatch.setattr(limiter, "_THROTTLED_SECONDS", 0.5)
    endpoint = serve(lambda call: failure(429, headers))

    with pytest.raises(FatalError, match="rate limit"):
        call_many(endpoint, 200, ModelPool())

    assert len({call.text for call in endpoint.calls}) < 20


def test_policy_code_is_a_block_while_a_harmless_request_works(serve):
    turned_down = ["a"]
    endpoint = serve(
        lambda call: failure(400, code="cyber_policy") if call.text in turned_down else "OK."
    )

    async def work():
        async with ModelPool() as pool:
            model = pool.open("target", ModelSettings(model=endpoint.spec))
            assert (await model(Request("a"))).blocked == "cyber_policy"
            assert not pool.stopped
            turned_down.append("Say OK.")
            with pytest.raises(FatalError, match="access suspended"):
                await model(Request("a"))
            assert pool.stopped

    asyncio.run(work())


def test_shards_divide_a_rate_limit(serve):
    times = []
    endpoint = serve(lambda call: times.append(time.monotonic()) or "Fine.")
    started = time.monotonic()

    call_many(endpoint, 6, ModelPool(concurrency=6, shards=2), requests_per_minute=1200)

    assert all(when - started >= 0.1 * place for place, when in enumerate(times))


def test_cases_that_always_time_out_are_not_a_dead_endpoint(serve):
    endpoint = serve(lambda call: asyncio.sleep(60) if call.text.isdigit() else "OK.")

    call_many(endpoint, 6, ModelPool(), timeout=0.5, retries=0)

    assert sorted(call.text for call in endpoint.calls) == [*"012345", "Say OK."]


def test_a_gateway_with_nothing_behind_it_stops_the_run(serve, monkeypatch):
    monkeypatch.setattr(limiter, "_OUTAGE_SECONDS", 0.2)
    endpoint = serve(lambda call: failure(502, message=f"No upstream for {call.text}"))

    with pytest.raises(FatalError, match=r"does not answer: HTTP 502"):
        call_many(endpoint, 200, ModelPool())

    assert len(endpoint.calls) < 30
    assert "Say OK." in [call.text for call in endpoint.calls]


@pytest.mark.parametrize(("max_calls", "served"), [(1, 0), (2, 1), (4, 3)])
def test_request_that_is_sent_again_without_a_field_counts(serve, max_calls, served):
    def respond(call):
        is_refused = "temperature" in call.body
        return failure(400, message="temperature is not supported") if is_refused else "Fine."

    endpoint = serve(respond)

    with pytest.raises(FatalError, match="max_calls"):
        call_many(endpoint, 9, ModelPool(concurrency=1, max_calls=max_calls))

    assert len(endpoint.calls) == max_calls
    assert sum("temperature" not in call.body for call in endpoint.calls) == served
