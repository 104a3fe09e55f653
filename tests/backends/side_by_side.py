"""Runs a file's tests of one back end at the same time, since they mostly wait."""

import pytest
import trio

from backend_needs import needs_backend

AT_ONCE = 3  # more would starve each other's workers on two cores


def side_by_side(backends):
    """Makes a test of `async def case(backend, folder)`. Put the longest first in its file.

    The first to be reached runs all that were selected, and each then reports its own outcome.
    """

    def as_test(case):
        @pytest.mark.parametrize("backend", backends)
        def test(backend, request, tmp_path_factory):
            needs_backend(backend)
            if _ERROR not in request.node.stash:
                items = [item for item in request.session.items if _goes_with(item, request.node)]
                trio.run(_run_all, items, backend, tmp_path_factory)
            if error := request.node.stash[_ERROR]:
                raise error

        test.case = case
        return test

    return as_test


_ERROR = pytest.StashKey()


def _goes_with(item, first):
    return (
        item.path == first.path
        and hasattr(item.function, "case")
        and item.callspec.params == first.callspec.params
    )


async def _run_all(items, backend, folders):
    waiting = iter(items)

    async def take_turns():
        for item in waiting:
            try:
                await item.function.case(backend, folders.mktemp(backend))
            except Exception as error:
                item.stash[_ERROR] = error
            else:
                item.stash[_ERROR] = None

    async with trio.open_nursery() as nursery:
        for _ in range(AT_ONCE):
            nursery.start_soon(take_turns)
