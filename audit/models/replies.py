"""What a chat server's answer means. Compatible servers differ, so no field is taken on trust."""

import json
import re
from dataclasses import dataclass
from typing import Any, Literal

from audit.models.reasoning import strip_reasoning

_FINISHED = {"", "stop", "stop_sequence", "end_turn", "eos", "eos_token", "complete"}
_AT_THE_LIMIT = {"length", "max_tokens", "model_length"}
_FILTERED = re.compile("content_filter|content_policy|safety|recitation|prohibited|refusal")
_NO_QUOTA = re.compile("insufficient_quota|credit_balance|spend_limit|billing_hard_limit")


@dataclass(frozen=True)
class Reply:
    outcome: Literal["ok", "refused", "cut off", "failed"]
    text: str = ""
    """The answer, or for a failure its cause."""
    input_tokens: int | None = 0
    output_tokens: int | None = 0
    """What was billed, reasoning included. None if the server did not say."""
    remedy: Literal["retry", "skip", "stop", "rename limit"] = "retry"
    """For a failure."""


def read_reply(status: int, content: bytes) -> Reply:
    raw = content.decode(errors="replace")
    try:
        body = json.loads(raw)
    except (ValueError, RecursionError):
        body = None
    if isinstance(body, list):  # as Gemini sends its errors
        body = _at(body, 0)
    choice = _at(body, "choices", 0)
    inputs, outputs = _usage(_at(body, "usage"))
    error = _at(body, "error") or _at(choice, "error")
    if status >= 300 or error:
        return _failure(status, error or body, raw, inputs or 0, outputs or 0)
    if not isinstance(choice, dict):
        cause = "The server's answer is not a chat completion. Does base_url end in /v1?"
        return Reply("failed", cause, inputs or 0, outputs or 0)

    finish = str(choice.get("finish_reason") or "").lower()
    written = _text(_at(choice, "message", "content"))
    text = strip_reasoning(written or "")
    refusal = _text(_at(choice, "message", "refusal"))
    if finish in _AT_THE_LIMIT:
        return Reply("cut off", text, inputs, outputs)
    if refusal or _FILTERED.search(finish):
        return Reply("refused", refusal or text, inputs, outputs)
    if finish not in _FINISHED:
        return Reply("failed", f"The reply ended with {finish!r}.", inputs, outputs)
    if written is None or (written.strip() and not text):
        return Reply("failed", "The reply holds no answer.", inputs, outputs)
    return Reply("ok" if text else "refused", text, inputs, outputs)


def _at(value: Any, *path: str | int) -> Any:
    try:
        for step in path:
            value = value[step]
    except (LookupError, TypeError):
        return None
    return value


def _text(content: Any) -> str | None:
    """A string, or the text parts of a list. None for anything else."""
    if isinstance(content, list):
        parts = [
            part if isinstance(part, str) else _at(part, "text")
            for part in content
            if _at(part, "type") in (None, "text", "output_text") and not _at(part, "thought")
        ]
        content = "".join(parts) if all(isinstance(part, str) for part in parts) else parts
    if not isinstance(content, str):
        return "" if content is None else None
    # Files and databases can hold neither half an emoji nor a NUL.
    return re.sub("[\ud800-\udfff\0]", "\ufffd", content)


def _usage(usage: Any) -> tuple[int | None, int | None]:
    def count(*path: str) -> int:
        value = _at(usage, *path)
        return int(value) if isinstance(value, int | float) and 0 < value < 2**31 else 0

    inputs = count("prompt_tokens")
    # Some providers count reasoning in the total alone.
    outputs = max(
        count("completion_tokens"),
        count("completion_tokens_details", "reasoning_tokens"),
        count("total_tokens") - inputs,
    )
    return inputs or None, outputs if outputs or 0 < inputs == count("total_tokens") else None


def _failure(status: int, error: Any, raw: str, inputs: int, outputs: int) -> Reply:
    code, parameter = _at(error, "code"), _at(error, "param")
    if status < 300:  # a gateway has sent its status before the model failed
        status = code if isinstance(code, int) and 400 <= code < 600 else 500
    kind = f"{_at(error, 'type')} {code}".lower()
    message = _text(_at(error, "message")) or raw
    flagged = re.search("moderation|(input|prompt) was flagged", message)
    moderated = _at(error, "metadata", "reasons") or flagged
    cause = f"Status {status}: {message}"
    if status == 402 or _NO_QUOTA.search(kind):
        return Reply("failed", f"The account's quota is used up. {cause}", inputs, outputs, "stop")
    if _FILTERED.search(kind) or (status in (400, 403) and moderated):
        return Reply("refused", "", inputs, outputs)
    if status in (401, 404) or parameter == "temperature":
        return Reply("failed", f"The server rejected the request. {cause}", inputs, outputs, "stop")
    if parameter == "max_tokens" or (status == 400 and "max_completion_tokens" in message):
        return Reply("failed", cause, inputs, outputs, "rename limit")
    passing = status >= 500 or status in (408, 409, 429)
    return Reply("failed", cause, inputs, outputs, "retry" if passing else "skip")
