"""`/healthz` and `/metrics`, for the operator's monitoring. They say nothing about any dataset."""

import time
from collections.abc import Iterator
from dataclasses import dataclass

from prometheus_client import CONTENT_TYPE_LATEST, CollectorRegistry, generate_latest
from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector
from starlette.applications import Starlette
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route

from coprime_node.service.processes import Supervisor


@dataclass(eq=False)
class Vitals(Collector):
    programs: Supervisor
    trouble: str = "The daemon is starting."
    """Why the last pass could not be made."""
    admitted: bool = False
    """Whether the hub has reason to let this member's SuperNode in."""
    events: int = 0
    steps: int = 0
    failing: int = 0
    replies: int = 0
    refusals: int = 0
    last_pass: float = 0

    @property
    def problems(self) -> list[str]:
        down = self.programs.restarts.keys() - self.programs.running.keys()
        return [
            *filter(None, [self.trouble]),
            *(f"{name} is not running." for name in sorted(down)),
        ]

    def collect(self) -> Iterator[Metric]:
        yield GaugeMetricFamily("coprime_healthy", "1 if /healthz is.", not self.problems)
        yield GaugeMetricFamily("coprime_ledger_events", "Events read.", self.events)
        yield GaugeMetricFamily("coprime_failing_steps", "Steps that await a retry.", self.failing)
        since = time.time() - self.last_pass if self.last_pass else float("nan")
        yield GaugeMetricFamily("coprime_seconds_since_pass", "Age of the last pass.", since)
        yield CounterMetricFamily("coprime_steps", "Steps taken.", self.steps)
        yield CounterMetricFamily("coprime_replies", "Study requests answered.", self.replies)
        yield CounterMetricFamily("coprime_refusals", "Study requests refused.", self.refusals)
        restarts = CounterMetricFamily(
            "coprime_restarts", "Programs restarted.", labels=["program"]
        )
        for name, count in self.programs.restarts.items():
            restarts.add_metric([name], count)
        yield restarts


def monitor(vitals: Vitals) -> Starlette:
    registry = CollectorRegistry()
    registry.register(vitals)

    async def health(_request: Request) -> Response:
        problems = vitals.problems
        return JSONResponse(
            {"healthy": not problems, "problems": problems}, 503 if problems else 200
        )

    async def metrics(_request: Request) -> Response:
        return Response(generate_latest(registry), media_type=CONTENT_TYPE_LATEST)

    return Starlette(routes=[Route("/healthz", health), Route("/metrics", metrics)])
