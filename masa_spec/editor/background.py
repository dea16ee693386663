"""Runs functions in another process, since building an automaton cannot be interrupted in any other way."""

import asyncio
import gc
import pickle
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, TypeVar

from masa_spec.diagnostics import MasaError

T = TypeVar("T")

_GRACE = 1.0  # seconds that an unwanted call may go on for, since a new process takes about as long to start
_HEADER = 8  # bytes, which give a message's length


class Background:
    """One call at a time. The process starts on first use, and again after a cancelled call has had to be stopped."""

    def __init__(self) -> None:
        self._process: asyncio.subprocess.Process | None = None
        self._lock = asyncio.Lock()
        self._calls: set[asyncio.Task[Any]] = set()

    async def run(self, function: Callable[..., T], *arguments: Any) -> T:
        await self._lock.acquire()
        call = asyncio.create_task(self._call(function, arguments))
        self._calls.add(call)
        call.add_done_callback(self._finished)
        try:
            return await asyncio.shield(call)
        except asyncio.CancelledError:
            asyncio.get_running_loop().call_later(_GRACE, call.cancel)
            raise

    def stop(self) -> None:
        for call in self._calls:
            call.cancel()
        self._kill()

    def _kill(self) -> None:
        if self._process is not None:
            with suppress(ProcessLookupError):
                self._process.kill()
            self._process = None

    def _finished(self, call: asyncio.Task[Any]) -> None:
        self._calls.discard(call)
        self._lock.release()

    async def _call(self, function: Callable[..., T], arguments: tuple[Any, ...]) -> T:
        try:
            if self._process is None or self._process.returncode is not None:
                # With -P, no file in the folder that is being edited can be imported.
                self._process = await asyncio.create_subprocess_exec(
                    *(sys.executable, "-P", "-m", __name__),
                    stdin=asyncio.subprocess.PIPE,
                    stdout=asyncio.subprocess.PIPE,
                )
            requests, replies = self._process.stdin, self._process.stdout
            assert requests is not None and replies is not None
            requests.write(_framed((function, arguments)))
            length = int.from_bytes(await replies.readexactly(_HEADER))
            result, error = pickle.loads(await replies.readexactly(length))
        except BaseException:
            self._kill()
            raise
        if error is not None:
            raise error
        return result


def _framed(message: Any) -> bytes:
    data = pickle.dumps(message)
    return len(data).to_bytes(_HEADER) + data


def _serve() -> None:
    """Until the server closes the pipe."""
    requests, replies, sys.stdout = sys.stdin.buffer, sys.stdout.buffer, sys.stderr
    gc.set_threshold(200_000)  # collecting would take a fifth of a check
    while header := requests.read(_HEADER):
        function, arguments = pickle.loads(requests.read(int.from_bytes(header)))
        try:
            reply: tuple[Any, Exception | None] = function(*arguments), None
        except MasaError as error:
            reply = None, error
        replies.write(_framed(reply))
        replies.flush()


if __name__ == "__main__":
    _serve()
