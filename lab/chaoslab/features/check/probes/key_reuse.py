"""key-replay, key-after-finish, key-mismatch and key-concurrent: a key is sent more than once."""

import json
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

import trio

from chaoslab.features.check.client import IN_FLIGHT, NOT_ABOUT_THE_KEY, ProbeClient, SubmitAnswer
from chaoslab.features.check.jobs import ProbeJobs
from chaoslab.features.check.results import ProbeResult, failed, not_tried, passed, unknown, warned
from chaoslab.systems.target.session import TargetError
from chaoslab.target.model import KEY_PROBES
from chaoslab.target.template import slots
from chaoslab_clients.http.messages import Request, Response
from chaoslab_clients.platform import Network, Socket

_REMEMBER = (
    "Store each idempotency key with its job, and answer a repeated key with that job. If the API "
    "reads its key from anywhere but the Idempotency-Key header, put {key} there in [submit]."
)
LEAVE_ALONE = "Answer a repeated key with its job as it stands: do not reset, replace or cancel it."
ATOMIC = (
    "Claim the key and make the job in one step, such as an insert under a unique index, and not "
    "a look-up followed by an insert. Answer the others with that job, or with 409."
)
_REFUSALS = (400, 409, 422)
_COMPARE = (
    "Store a digest of the whole request with its key, and answer 422 when the key comes back "
    "with another."
)

_AT_ONCE = 20
# A server with a short backlog cannot accept the last until it has answered the first.
_CONNECTING_S = 0.5


def incomplete_replay(answer: SubmitAnswer, exchange: Sequence[str]) -> ProbeResult:
    """The failure of a repeated submit whose answer lacks part of the first one's."""
    summary = (
        f"The answer to a repeated submit lacks {answer.lacks}, which the first answer had. An app "
        "whose first answer was lost cannot follow its job."
    )
    fix = "Replay the whole of the first answer: its headers as well as its status and its body."
    return failed(summary, exchange, fix)


async def probe_replay(jobs: ProbeJobs, first: SubmitAnswer) -> tuple[ProbeResult, SubmitAnswer]:
    """key-replay: repeats the first submit. Also gives the answer to the repeat."""
    client, began = jobs.client, trio.current_time()
    again = await jobs.submit(first.operation)
    client.require_tried(again)
    # Under a rate limit, the wait is the lab's own.
    waited = 0.0 if client.pace.was_limited else trio.current_time() - began - again.took
    keyed = client.target.submit.has_key
    notes = ("a new key", "the same key and body") if keyed else ("no key", "the same again")
    exchange = [client.submit_line(first, notes[0]), client.submit_line(again, notes[1])]
    if again.gives(jobs.first.job):
        if waited > client.patience:
            summary = f"The same job came back, but only after {waited:.0f} s of refusals."
            fix = "Answer a repeated key with its job as soon as that job has been stored."
            return warned(summary, exchange, fix), again
        return passed(f"The same {'key and ' * keyed}body gave the same job."), again
    return _not_replayed(again, exchange, keyed=keyed), again


def _not_replayed(again: SubmitAnswer, exchange: list[str], *, keyed: bool) -> ProbeResult:
    if not keyed:
        fix = (
            "Have the API take an Idempotency-Key header. Until it does, never retry a submit, "
            f"and add to the target file: [check] accept = {json.dumps(KEY_PROBES)}"
        )
        harm = "makes a second job" if again.job else "does not get its job's ID"
        summary = f"The API takes no key, so an app that retries after a lost answer {harm}."
        return failed(summary, exchange, fix)
    if again.lacks:
        return incomplete_replay(again, exchange)
    if again.job:
        return failed("The same key and body made a second job.", exchange, _REMEMBER)
    summary = "A repeated submit is refused, so an app whose answer was lost never learns its job."
    return failed(summary, exchange, _REMEMBER)


async def probe_after_finish(jobs: ProbeJobs, first: SubmitAnswer) -> ProbeResult:
    """key-after-finish: repeats the first submit once its job has ended."""
    client = jobs.client
    again = await jobs.submit(first.operation)
    client.require_tried(again)
    if again.gives(jobs.first.job):
        return passed("The same job came back after it had ended.")
    exchange = [
        client.submit_line(first, "a new key"),
        client.submit_line(again, "the same key and body, after the job had ended"),
    ]
    if again.lacks:
        return incomplete_replay(again, exchange)
    harm = "made a second job" if again.job else "was refused"
    fix = "Keep each key, with its job, for longer than a device may be away: 24 hours is usual."
    return failed(f"Once its job had ended, the key {harm}.", exchange, fix)


def why_untriable(client: ProbeClient) -> ProbeResult | None:
    """Why the file gives no second request to send under one key, if it does not."""
    submit = client.target.submit
    other = "`other_form`" if submit.form else "`other_body`"
    if not submit.has_key:
        return not_tried("the API takes no key", 'Add "key-mismatch" to `accept` in [check].')
    if submit.other_body is None:
        # In a path or a header, another operation may be another scope for keys.
        if "operation" in set(slots(submit.body)) - set(slots([submit.path, submit.headers])):
            return None
        problem = "the file has no second body"
    elif submit.other_body == submit.body:
        problem = f"{other} is the same as the first"
    elif "key" in slots(submit.body) and "key" not in slots(submit.other_body):
        problem = f"{other} has no {{key}}"
    else:
        return None
    fix = f"Give [submit] an {other}: a different request that the API would also accept."
    return not_tried(problem, fix)


def mismatched(client: ProbeClient, used: str, spare: str) -> Request:
    """Another request under the key of `used`. Without a second body, it is that of `spare`."""
    given = client.target.submit.other_body is not None
    return client.submission(used if given else spare, used, other=given)


async def probe_mismatch(jobs: ProbeJobs, original: SubmitAnswer) -> ProbeResult:
    """key-mismatch, on the second job's key: a server that overwrites it spoils no other probe."""
    client = jobs.client
    given = client.target.submit.other_body is not None
    operation = original.operation if given else "third"
    request = mismatched(client, original.operation, "third")
    answer = await client.send(operation, request)
    client.require_tried(answer)
    change = "the other body" if given else "another {operation} in the body"
    exchange = [
        client.submit_line(original, "a key"),
        client.submit_line(answer, f"the same key, {change}"),
    ]
    if answer.job or answer.lacks:
        same = answer.gives(original.job)
        harm = "was answered with the first one's job" if same else "made a second job"
        harm = harm if answer.job else "was accepted"
        return failed(f"Another request under the same key {harm}.", exchange, _COMPARE)
    fresh = await jobs.new_job("third", other=given)
    exchange.append(client.submit_line(fresh, f"a new key, {change}"))
    if not fresh.job:
        summary = "The second body is refused under a new key too, so its refusal proves nothing."
        fix = "Give [submit] an `other_body` or `other_form` that the API accepts."
        return unknown(summary, exchange, fix)
    if answer.status in _REFUSALS:
        summary = f"The same key with another body got {answer.status}; a new key got a job."
        return passed(summary)
    summary = f"The same key with another body got {answer.status}, and not 400, 409 or 422."
    if answer.status >= 500:
        return failed(f"{summary} An app will keep retrying.", exchange, _COMPARE)
    return warned(summary, exchange, _COMPARE)


async def probe_concurrent(jobs: ProbeJobs, name: str) -> tuple[ProbeResult, SubmitAnswer]:
    """key-concurrent: races one new key. Also gives the answer to that key afterwards."""
    client = jobs.client
    # A race that the rate limit spoilt is run again, now that the lab asks less often.
    for operation in (name, f"{name}-again"):
        await jobs.wait_for_slot()
        answers = await _burst(client, operation)
        if answers and all(
            400 <= answer.status < 500 or answer.status == 503 for answer in answers
        ):
            await jobs.wait_until_idle()
            answers = await _burst(client, operation)
        settled = await jobs.new_job(operation)
        result = _judge_race(client, operation, answers, settled)
        if result.verdict != "unknown":
            break
    return result, settled


def _judge_race(
    client: ProbeClient, operation: str, answers: list[SubmitAnswer], settled: SubmitAnswer
) -> ProbeResult:
    note = f"one key, {_AT_ONCE} at once"
    lines = Counter(client.submit_line(answer, note) for answer in answers).most_common()
    exchange = [f"{count} x {line}" if count > 1 else line for line, count in lines[:4]]
    if len(lines) > 4:
        exchange.append(f"and {sum(count for _, count in lines[4:])} more")
    if len(answers) < _AT_ONCE:
        exchange.append(f"{_AT_ONCE - len(answers)} got no answer")
    exchange.append(client.submit_line(settled, "afterwards"))
    jobs = len(client.operations[operation].jobs)
    if jobs > 1:
        summary = f"{_AT_ONCE} submits at once with one key made {jobs} jobs."
        return failed(summary, exchange, ATOMIC)
    if short := next((answer for answer in (*answers, settled) if answer.lacks), None):
        return incomplete_replay(short, exchange)
    tried = [answer for answer in answers if answer.status not in NOT_ABOUT_THE_KEY]
    if len(tried) < 2 or not any(answer.job for answer in tried):
        summary = "Too few of the submits got through for a race to show."
        return unknown(summary, exchange, "Lift the rate limit for this client.")
    client.require_tried(settled)
    if not settled.job:
        return failed("After the race, the key gave no job.", exchange, ATOMIC)
    if any(not answer.job and answer.status not in IN_FLIGHT for answer in tried):
        return warned("One job was made, but some submits got errors.", exchange, ATOMIC)
    rest = f" ({len(tried)} got through)" if len(tried) < _AT_ONCE else ""
    return passed(f"{_AT_ONCE} submits at once with one key gave one job{rest}.")


class _BarrierNetwork:
    """Lets no request leave until all have connected: handshakes would spread them past a race."""

    def __init__(self, network: Network) -> None:
        self._network, self._waiting, self._go = network, 0, trio.Event()

    async def connect(self, origin: str) -> Socket:
        socket = await self._network.connect(origin)
        self._waiting += 1
        if self._waiting < _AT_ONCE:
            # Shielded, so that the socket always reaches someone who will close it.
            with trio.move_on_after(_CONNECTING_S, shield=True):
                await self._go.wait()
        self._go.set()
        return socket


async def _burst(client: ProbeClient, operation: str) -> list[SubmitAnswer]:
    """Sends one submit many times, as nearly at once as can be, and gives the answers that came."""
    request = client.submission(operation)
    barrier, responses = _BarrierNetwork(client.network), list[Response]()

    async def send() -> None:
        with (
            client.own_connection(barrier) as http,
            suppress(TargetError),
            client.explaining(request),
            trio.move_on_after(client.target.answer_timeout),
        ):
            responses.append(await http.fetch(request))

    await client.wait_turn(request)
    with client.within_job_limit(request, _AT_ONCE):
        async with trio.open_nursery() as nursery:
            for _ in range(_AT_ONCE):
                nursery.start_soon(send)
    for response in responses:
        client.heed(response)
        if response.status >= 500:
            client.note_unconfirmed(operation, client.line(response))
    for _ in range(_AT_ONCE - len(responses)):
        client.note_unconfirmed(operation, f"{client.request_line(request)} -> no answer")
    return [client.record(operation, response, 0.0) for response in responses]
