"""Separate an LLM's final answer from its reasoning and from its chat template's tokens."""

import re

# Examples: <think>, <seed:think>, [THINK], ◁think▷.
_TAG_NAME = r"(?:\w+:)?(?:think|thinking|thought|reasoning)"
_OPENING_TAG = rf"(?:<{_TAG_NAME}>|\[THINK\]|◁think▷|<\|channel>thought)"
_CLOSING_TAG = rf"(?:</{_TAG_NAME}>|\[/THINK\]|◁/think▷|<channel\|>)"

# A server that drops special tokens leaves the channel names joined to the text, as in
# "analysisThe user asks...assistantfinalham".
_ANALYSIS_CHANNEL = r"<\|channel\|>\s*(?:analysis|commentary)|\A\s*analysis(?=[A-Z])"
_FINAL_CHANNEL = r"<\|channel\|>\s*final(?:\s*<\|constrain\|>\w+)?|assistantfinal"

_REASONING_START = re.compile(rf"{_OPENING_TAG}|{_ANALYSIS_CHANNEL}")
_REASONING_BLOCK = re.compile(rf"{_OPENING_TAG}(?:(?!{_OPENING_TAG}).)*?{_CLOSING_TAG}", re.DOTALL)
_REASONING_END = re.compile(rf"{_CLOSING_TAG}|{_FINAL_CHANNEL}")
_SPECIAL_TOKEN = re.compile(
    r"""
      <\|(?:im_start|start)\|>\s*assistant
    | <\|start_header_id\|>assistant
    | <start_of_turn>model
    | <[|｜][\w▁]+[|｜]>
    | <(?:bos|eos|pad|start_of_turn|end_of_turn|turn\|)>
    | \[/?INST\]
    | </s>(?=(?:\s|<pad>)*\Z)
    """,
    re.VERBOSE,
)


def strip_reasoning(text: str) -> str:
    """Return the final answer in `text`, or an empty string if the reasoning never ends."""
    text = _REASONING_BLOCK.sub("", text)
    # Some chat templates put the opening tag in the prompt, so only the end is marked.
    text = _REASONING_END.split(text)[-1]
    text = _REASONING_START.split(text)[0]
    return _SPECIAL_TOKEN.sub("", text).strip()


def has_reasoning_markup(text: str) -> bool:
    """Return whether `text` contains a reasoning tag, a channel name or a special token."""
    patterns = (_REASONING_START, _REASONING_END, _SPECIAL_TOKEN)
    return any(pattern.search(text) for pattern in patterns)
