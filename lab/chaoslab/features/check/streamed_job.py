"""A job of an API with no status route, known only by its subscribers and by the log file."""

import math
from collections.abc import Sequence

import trio

from chaoslab.config.times import write_time
from chaoslab.features.check.client import ProbeClient
from chaoslab.features.check.results import ProbeResult, not_tried
from chaoslab.features.check.tracked_job import TrackedJob
from chaoslab.target_file.probes import STREAM_PREFIXES
from chaoslab_clients.api import JobHandle
from chaoslab_clients.platform import EndState

_LOOK_S = 0.05


class StreamedJob(TrackedJob):
    """A tracked job that asks the server nothing: one more subscriber could change its fate."""

    def __init__(self, client: ProbeClient, job: JobHandle, ahead: Sequence[TrackedJob]) -> None:
        super().__init__(client, job, ahead)
        self.is_observed = client.target.logs_ends
        self.round_trip = client.quickest_submit
        self._operation, self._number = client.operation_of(job)
        self._logged = False  # its end

    @property
    def was_seen_running(self) -> bool:
        return self.took > _LOOK_S

    @property
    def is_end_logged(self) -> bool:
        return self._logged

    @property
    def unended(self) -> ProbeResult:
        route = next(each for each in STREAM_PREFIXES if each in self.client.target.routes)
        return not_tried("the job was not seen to end", see=f"{STREAM_PREFIXES[route]}-live")

    @property
    def afterwards(self) -> list[str]:
        if not self.end:
            return []
        source = "the log in [executions]" if self._logged else "a subscriber"
        return [f"{source} (afterwards) -> {'failed' if self.end == 'failed' else 'succeeded'}"]

    def worse_than(self, control: TrackedJob) -> str | None:
        if self.end == "failed" != control.end:
            return "failed"
        if self.stream_end and not self.end:
            return "never reached its end in the log, though its stream told of one"
        waited = write_time(round(self.over_at - self.began))
        return None if self.end else f"had not been seen to end after {waited}"

    async def run(self) -> None:
        self.answered.set()
        attended_at = self.began
        while not self._look():
            now = trio.current_time()
            if self.listeners or self.is_observed:
                attended_at = now
            deserted = now > max(attended_at, self.silent_until) + self.client.patience
            if deserted or now > self._deadline():
                self.running_at = now if self.is_observed or self.listeners else -math.inf
                break
            await trio.sleep(_LOOK_S)
        self.over_at = trio.current_time()
        self.over.set()

    def _look(self) -> EndState | None:
        logged = self.client.logged(self._operation).ends[self._number :]
        # A stream may say "done" of work that was cut short, so a log has to agree.
        if self.stream_end == "completed" and self.is_observed and not logged:
            return None
        if self.stream_end:
            self.end = "failed" if logged[:1] == ("failed",) else self.stream_end
            self._logged = logged[:1] == (self.end,)
            if not self.is_observed:
                self.running_at = self.stream_ended_at - self.round_trip - _LOOK_S
        elif logged:
            self.end, self._logged = logged[0], True
        elif self.is_observed:
            self.running_at = trio.current_time()
        return self.end
