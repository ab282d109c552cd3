"""Predict the rows of concurrent requests together."""

import asyncio
from collections import deque
from dataclasses import dataclass
from typing import Any

from compalign_ray.inference.predictor import RowPredictor
from compalign_ray.inference.refusals import answer_or_refuse

BATCH_ROWS = 256

Answered = tuple[Any, dict[int, str]]
"""The answers to some rows, and the reason for each that the model refused, by its number."""


@dataclass(frozen=True)
class _Job:
    """Some rows of one request, and the future that gets their answers."""

    columns: list[list[str]]
    future: asyncio.Future[Answered]

    @property
    def rows(self) -> int:
        return len(self.columns[0])


class RequestBatcher:
    """Runs one batch at a time, off the event loop. The next batch is whatever has arrived meanwhile.

    So a lone request waits for nobody, and batches grow with the load. A large request is queued a batch at a time,
    which lets small ones pass between its parts.
    """

    def __init__(self, model: RowPredictor[Any], batch_rows: int = BATCH_ROWS) -> None:
        self._model = model
        self._batch_rows = batch_rows
        self._waiting: deque[_Job] = deque()
        self._worker: asyncio.Task[None] | None = None

    async def answer(self, columns: list[list[str]]) -> Answered:
        """Answer one request's rows, given a list of cells for each of the model's columns."""
        parts = []
        refusals = {}
        for start in range(0, len(columns[0]) or 1, self._batch_rows):
            part, refused = await self._queue([column[start : start + self._batch_rows] for column in columns])
            parts.append(part)
            refusals.update({start + row: reason for row, reason in refused.items()})
        return parts[0].joined(parts), refusals

    def _queue(self, columns: list[list[str]]) -> asyncio.Future[Answered]:
        job = _Job(columns, asyncio.get_running_loop().create_future())
        self._waiting.append(job)
        if self._worker is None or self._worker.done():
            self._worker = asyncio.create_task(self._work())
        return job.future

    async def _work(self) -> None:
        while self._waiting:
            jobs = [self._waiting.popleft()]
            rows = jobs[0].rows
            while self._waiting and rows + self._waiting[0].rows <= self._batch_rows:
                rows += self._waiting[0].rows
                jobs.append(self._waiting.popleft())
            for job, outcome in zip(jobs, await asyncio.to_thread(self._outcomes, jobs), strict=True):
                if job.future.cancelled():
                    continue
                if isinstance(outcome, Exception):
                    job.future.set_exception(outcome)
                else:
                    job.future.set_result(outcome)

    def _outcomes(self, jobs: list[_Job]) -> list[Answered | Exception]:
        """Answer the jobs together or, if the model fails on that, each alone, so that a fault stays with its job."""
        columns = [[cell for job in jobs for cell in job.columns[n]] for n in range(len(jobs[0].columns))]
        try:
            result, refusals = answer_or_refuse(self._model, columns)
        except Exception as error:
            return [error] if len(jobs) == 1 else [self._outcomes([job])[0] for job in jobs]
        outcomes: list[Answered | Exception] = []
        start = 0
        for job in jobs:
            end = start + job.rows
            refused = {row - start: reason for row, reason in refusals.items() if start <= row < end}
            outcomes.append((result.part(slice(start, end)), refused))
            start = end
        return outcomes
