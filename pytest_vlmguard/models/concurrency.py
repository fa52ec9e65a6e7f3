"""How many calls to keep in flight to one endpoint."""

import math
from statistics import quantiles

FIRST_LIMIT = 2
HIGHEST_LIMIT = 128
_SAMPLES = 3
_LONGEST_REST = 32
_JITTER_SECONDS = 0.02


class AdaptiveConcurrency:
    """A limit that climbs while the endpoint keeps up, and falls when it does not.

    Time passes in rounds: about one reply for each slot, counting only calls that started in that
    round. Replies that slow down in step with a rise were only queueing, so the rise is undone.
    Only neighbouring rounds are compared, because one address may serve quick and slow work.
    """

    def __init__(self, cap: int | None = None) -> None:
        self.limit = cap or FIRST_LIMIT
        self.round = 0
        self._cap = cap or HIGHEST_LIMIT
        self._watch_latency = cap is None
        self._seconds: list[float] = []
        self._before_rise: tuple[int, float] | None = None
        self._slowest = _JITTER_SECONDS
        self._growth = 2.0
        self._rest = 0
        self._next_rest = 1

    def overloaded(self, round: int) -> None:
        if round == self.round:  # A burst of 429s is one signal, not many.
            self._growth = 1.25
            self._fall(self.limit // 2)

    def answered(self, round: int, seconds: float, timeout: float) -> None:
        """Only for a call that took the last free slot: others say nothing about this limit."""
        if round != self.round:
            return
        self._seconds.append(seconds)
        if len(self._seconds) < max(self.limit, _SAMPLES):
            return
        quick, typical, slow = quantiles(self._seconds, method="inclusive")
        self._slowest = max(*self._seconds, 0.9 * self._slowest, _JITTER_SECONDS)
        if not self._watch_latency:
            timeout = math.inf
        if self._before_rise and self._queued(*self._before_rise, quick, typical):
            self._fall(self._before_rise[0])
        elif slow > 0.7 * timeout:
            self._fall(self.limit * 3 // 4)
        elif self._rest:
            self._rest -= 1
            self._begin_round(self.limit)
        else:
            if self._before_rise:
                self._next_rest = max(1, self._next_rest // 2)
            before = (self.limit, typical)
            # Even if every added call only queues, replies must still come well within time.
            growth = max(1, min(self._growth, 0.4 * timeout / self._slowest))
            self._begin_round(math.ceil(self.limit * growth))
            self._before_rise = before if self.limit > before[0] else None

    def _queued(self, limit: int, usual: float, quick: float, typical: float) -> bool:
        rise = self.limit / limit - 1
        slowed = quick > usual and typical > usual * (1 + 0.6 * rise) + _JITTER_SECONDS
        return self._watch_latency and slowed

    def _fall(self, limit: int) -> None:
        self._rest = self._next_rest - 1
        self._next_rest = min(self._next_rest * 2, _LONGEST_REST)
        self._begin_round(limit)

    def _begin_round(self, limit: int) -> None:
        self.limit = max(1, min(limit, self._cap))
        self.round += 1
        self._seconds = []
        self._before_rise = None
