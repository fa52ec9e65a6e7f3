"""The server's counts and timings, for Prometheus. No label holds a client's words."""

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, generate_latest
from prometheus_client.exposition import CONTENT_TYPE_PLAIN_0_0_4

from pytest_vlmguard.serve.answers import Answer

OUTCOMES = ("passed", "blocked", "rejected", "error", "cancelled")
_SECONDS = (0.001, 0.005, 0.025, 0.1, 0.25, 0.5, 1, 2.5, 5, 10, 30, 120)


class Metrics:
    """Those of one server."""

    def __init__(self) -> None:
        self._registry = registry = CollectorRegistry()
        self.requests = Counter(
            "vlmguard_requests", "Chat requests, by how they ended", ["outcome"], registry=registry
        )
        self.blocks = Counter(
            "vlmguard_blocks", "Blocks, by their guard and view", ["by", "view"], registry=registry
        )
        self.failures = Counter(
            "vlmguard_failures", "Calls that failed, by their role", ["role"], registry=registry
        )
        self.in_flight = Gauge("vlmguard_in_flight", "Chat requests open now", registry=registry)
        self.screening_seconds = Histogram(
            "vlmguard_screening_seconds",
            "Time to screen a request",
            buckets=_SECONDS,
            registry=registry,
        )
        self.request_seconds = Histogram(
            "vlmguard_request_seconds", "Time to a reply's end", buckets=_SECONDS, registry=registry
        )
        for outcome in OUTCOMES:  # An alert on a rate needs its series before the first event.
            self.requests.labels(outcome)

    def page(self) -> Answer:
        return Answer(generate_latest(self._registry), {"Content-Type": CONTENT_TYPE_PLAIN_0_0_4})
