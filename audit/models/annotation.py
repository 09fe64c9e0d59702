"""Numbers that a language model gives for each text, paid for once."""

import json
import logging
from collections.abc import Callable, Sequence

import numpy as np

from audit.core.arrays import Array
from audit.models.chat import Chat, ChatOptions
from audit.models.replies import Reply
from audit.text.cache import Keep, cached_vectors

log = logging.getLogger("audit")
_MOST_UNANSWERED = 0.2


def annotate(
    texts: Sequence[str],
    options: ChatOptions,
    *,
    template: str,
    question: str,
    parse: Callable[[str], Sequence[float] | None],
    width: int,
    complaint: str,
) -> Array:
    """Texts by `width` numbers: NaN where there is no answer, which the next call asks for again.

    `template` holds {questions} and {text}. `complaint` says what the model failed to do, if it
    fails for too many texts.
    """
    distinct = len(set(texts))

    def compute(missing: list[str], keep: Keep) -> None:
        log.info("Asking %s about %d texts", options.model, len(missing))
        chat, unanswered = Chat(options), set()

        def store(text: str, reply: Reply) -> None:
            values = parse(reply.text) if reply.outcome == "ok" else None
            # The last entry marks a reply that was read, even if all of its answers are null.
            keep(text, np.full(width + 1, np.nan) if values is None else np.array([*values, 1.0]))
            if values is None:
                unanswered.add(text)
            if values is None and len(unanswered) > _MOST_UNANSWERED * distinct:
                advice = {
                    "failed": reply.text,
                    "cut off": f"Raise max_output_tokens from {options.max_output_tokens:,}.",
                }.get(reply.outcome, "Try another model.")
                share = f"over {_MOST_UNANSWERED:.0%} of the texts"
                chat.stop(f"{options.model} {complaint} for {share}. {advice}")

        def prompt(text: str) -> str:
            return template.format(questions=question, text=json.dumps(text, ensure_ascii=False))

        chat.ask_all(((text, prompt(text)) for text in missing), store)
        if unanswered:
            log.warning("%s %s for %d texts", options.model, complaint, len(unanswered))

    identity = [options.model, options.base_url, options.temperature, template, question]
    return cached_vectors(json.dumps(identity), texts, compute)[:, :-1]
