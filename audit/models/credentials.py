"""Which server gets which key."""

import os
import re
from typing import NamedTuple
from urllib.parse import urlsplit

from audit.core.errors import InputError

_OPENAI = "https://api.openai.com/v1"


class Credentials(NamedTuple):
    url: str
    key: str
    ambient: bool
    """Whether this is the server that the OPENAI_* variables are meant for."""

    @property
    def is_openai(self) -> bool:
        return _origin(self.url) == _origin(_OPENAI)


def _origin(url: str) -> tuple[str, str, int]:
    try:
        parts = urlsplit(url)
        port = parts.port or {"http": 80, "https": 443}[parts.scheme]
    except (ValueError, KeyError):
        raise InputError(
            "base_url must be an address that starts with https:// or http://."
        ) from None
    # OpenAI's regions take the same keys.
    return parts.scheme, re.sub(r"^\w+\.(?=api\.openai\.com$)", "", parts.hostname or ""), port


def credentials(base_url: str | None, api_key_env: str | None) -> Credentials:
    """OPENAI_API_KEY belongs to OPENAI_BASE_URL, or to OpenAI if that is not set."""
    home = os.environ.get("OPENAI_BASE_URL") or _OPENAI
    url = base_url or home
    ambient = _origin(url) == _origin(home)
    variable = api_key_env or ("OPENAI_API_KEY" if ambient else None)
    found = Credentials(url, os.environ.get(variable, "").strip() if variable else "", ambient)
    if api_key_env and not found.key:
        # Not quoted, since it may be the key itself.
        raise InputError("api_key_env must be the name of an environment variable that is set.")
    return found
