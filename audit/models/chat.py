"""Chat requests through the openai SDK, to OpenAI or any compatible server."""

import random
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable
from concurrent.futures import FIRST_COMPLETED, Future, ThreadPoolExecutor, wait
from dataclasses import replace
from itertools import islice
from typing import NamedTuple, Protocol

from pydantic import Field

from audit.core.extras import require
from audit.core.options import Options
from audit.core.privacy import mask
from audit.models.credentials import credentials
from audit.models.replies import Reply, read_reply

DEFAULT_OUTPUT_TOKENS = 1000
_GIVE_UP_AFTER = 8
_NEEDED_HEADERS = ("accept", "authorization", "content-type", "user-agent")


class ChatError(RuntimeError):
    """The server cannot go on, and asking again would not help."""


class ChatOptions(Options):
    model: str = Field(description="The language model that the texts are sent to.")
    base_url: str | None = Field(default=None, description="Any OpenAI-compatible server.")
    api_key_env: str | None = Field(
        default=None,
        description="The variable that holds the key. OPENAI_API_KEY goes to no other base_url.",
    )
    temperature: float | None = Field(default=None, ge=0, description="By default the server's.")
    max_output_tokens: int = Field(
        default=DEFAULT_OUTPUT_TOKENS, ge=1, description="For each request, reasoning included."
    )
    concurrency: int = Field(default=4, ge=1, le=256, description="Requests at once.")
    requests_per_minute: float = Field(default=500, gt=0, description="At most.")
    timeout: float = Field(default=60, gt=0, description="Seconds for each request.")
    retries: int = Field(default=5, ge=0, description="Of each request.")


class Meter(Protocol):
    """Sees every request, retries included."""

    def reserve(self, key: str, prompt: str) -> bool:
        """Whether the request may be sent now."""

    def settle(self, key: str, reply: Reply) -> None: ...


class _Request(NamedTuple):
    key: str
    prompt: str
    attempt: int = 0
    pause: float = 0.0


def limit_advice(replies: int, limit: int) -> str:
    return (
        f"{replies:,} replies used up the limit of {limit:,} output tokens before any answer, as"
        " reasoning does. Raise max_output_tokens (--max-output-tokens)."
    )


class Chat:
    """One batch of requests."""

    def __init__(self, options: ChatOptions) -> None:
        self._openai, self._options = require("openai", "openai"), options
        self._server = server = credentials(options.base_url, options.api_key_env)
        if server.is_openai and not server.key:
            raise ChatError("Set OPENAI_API_KEY, or give the base_url of your own server.")
        key, own_key = server.key or "none", options.api_key_env or not server.ambient
        self._client = self._openai.OpenAI(
            base_url=server.url,
            api_key=key,
            default_headers={"Authorization": f"Bearer {key}"} if own_key else None,
            timeout=options.timeout,
            # The SDK would retry an exhausted quota, and dodge our rate limit and spending cap.
            max_retries=0,
        )
        # The SDK reads the organisation, the project and custom headers from the environment.
        self._withheld = {
            name: self._openai.omit
            for name in self._client.default_headers
            if not server.ambient and name.lower() not in _NEEDED_HEADERS
        }
        self._limit_name = "max_completion_tokens" if server.is_openai else "max_tokens"
        self._lock, self._next_start, self._stopping = threading.Lock(), 0.0, threading.Event()
        self._stopped_by: str | None = None
        self._replies = self._empty = self._failures_in_a_row = 0

    def ask_all(
        self,
        prompts: Iterable[tuple[str, str]],
        keep: Callable[[str, Reply], None],
        meter: Meter | None = None,
    ) -> None:
        """Send (key, prompt) pairs concurrently, until they end or the `meter` allows no more.

        Each key's last reply goes to `keep`, even while stopping.
        """
        fresh = (_Request(key, prompt) for key, prompt in prompts)
        ready: deque[_Request] = deque()
        running: dict[Future[tuple[Reply, float]], _Request] = {}

        def collect(future: Future[tuple[Reply, float]]) -> None:
            request, (reply, pause) = running[future], future.result()
            passing = reply.outcome == "failed" and reply.remedy == "retry"
            if passing and request.attempt < self._options.retries:
                ready.append(request._replace(attempt=request.attempt + 1, pause=pause))
            else:
                keep(request.key, reply)
                self._watch(reply)
            del running[future]
            if meter:
                meter.settle(request.key, reply)

        with self._client, ThreadPoolExecutor(self._options.concurrency) as pool:
            try:
                while not self._stopping.is_set():
                    ready.extend(islice(fresh, 0 if ready else 1))
                    can_send = ready and len(running) < self._options.concurrency
                    if can_send and (not meter or meter.reserve(ready[0].key, ready[0].prompt)):
                        request = ready.popleft()
                        running[pool.submit(self._ask, request)] = request
                    elif running:
                        for future in wait(running, return_when=FIRST_COMPLETED).done:
                            collect(future)
                    else:
                        break
            finally:
                self._stopping.set()
                for future in list(running):
                    if future.exception() is None:
                        collect(future)
        if self._stopped_by:
            raise ChatError(self._stopped_by)

    def stop(self, reason: str) -> None:
        """Send no more. `ask_all` raises once the replies under way are kept."""
        self._stopped_by = self._stopped_by or reason
        self._stopping.set()

    def _watch(self, reply: Reply) -> None:
        failed = reply.outcome == "failed"
        self._failures_in_a_row = self._failures_in_a_row + 1 if failed else 0
        self._replies += not failed
        self._empty += reply.outcome == "cut off" and not reply.text
        if failed and reply.remedy == "stop":
            self.stop(reply.text)
        elif self._failures_in_a_row >= _GIVE_UP_AFTER:
            self.stop(f"{self._failures_in_a_row} requests in a row failed. {reply.text}")
        elif self._empty >= max(_GIVE_UP_AFTER, self._replies / 2):
            self.stop(limit_advice(self._empty, self._options.max_output_tokens))

    def _take_turn(self, pause: float) -> None:
        """Space all threads' requests; a `pause` that the server asked for holds them all back."""
        with self._lock:
            start = max(self._next_start, time.monotonic() + pause)
            self._next_start = start + 60 / self._options.requests_per_minute
        self._stopping.wait(max(start - time.monotonic(), 0))

    def _ask(self, request: _Request) -> tuple[Reply, float]:
        """The reply, and how long to wait before asking again."""
        self._take_turn(request.pause)
        if self._stopping.is_set():
            return Reply("failed", "The run was stopped.", remedy="skip"), 0
        openai, options, limit_name = self._openai, self._options, self._limit_name
        pause = min(0.5 * 2 ** min(request.attempt, 6), 30) * random.uniform(0.75, 1)
        try:
            response = self._client.chat.completions.with_raw_response.create(
                model=options.model,
                messages=[{"role": "user", "content": request.prompt}],
                temperature=openai.omit if options.temperature is None else options.temperature,
                extra_headers=self._withheld,
                **{limit_name: options.max_output_tokens},
            ).http_response
        except openai.APIStatusError as error:
            response = error.response
        except openai.APIConnectionError as error:
            # A request that reached the server may be billed, though its answer was lost.
            billed = 0 if type(error.__cause__).__name__.startswith("Connect") else None
            return Reply("failed", str(error), billed, billed), pause
        reply = read_reply(response.status_code, response.content)
        if reply.remedy == "rename limit" and limit_name == "max_tokens":
            self._limit_name = "max_completion_tokens"
            return self._ask(request._replace(pause=0))
        if reply.outcome == "failed":
            reply = replace(reply, text=self._cause(reply.text, response.status_code))
        asked = re.fullmatch(r"[0-9]+(\.[0-9]+)?", response.headers.get("retry-after", ""))
        return reply, min(float(asked[0]), 120) if asked else pause

    def _cause(self, text: str, status: int) -> str:
        """A server's message may quote the key, or the user's text."""
        if self._server.key:
            return mask(text.replace(self._server.key, "[key]"))[:400]
        advice = " No key was sent: name its variable in api_key_env (--api-key-env)."
        return mask(text)[:400] + (advice if status in (401, 403) else "")
