"""Signing as Standard Webhooks does, and checking what each tracking provider signs."""

import hmac
import time
import unicodedata
from base64 import b64encode
from collections.abc import Callable, Mapping, Sequence
from email.utils import mktime_tz, parsedate_tz
from typing import NamedTuple

_TOLERANCE_S = 300


class Call(NamedTuple):
    """A provider's request. Headers are in lower case, and the body is as it came."""

    headers: Mapping[str, str]
    query: Mapping[str, str]
    body: bytes


def signed_headers(keys: Sequence[bytes], message_id: str, body: bytes) -> dict[str, str]:
    now = str(int(time.time()))
    signatures = [f"v1,{b64encode(_mac(key, f'{message_id}.{now}.', body)).decode()}" for key in keys]
    return {"webhook-id": message_id, "webhook-timestamp": now, "webhook-signature": " ".join(signatures)}


def is_genuine(provider: str, secrets: Mapping[str, Sequence[str]], call: Call) -> bool:
    """Whether the call has every proof for which a secret is set."""
    verdicts = [
        any(proves(secret, call) for secret in secrets[variable])
        for variable, proves in PROOFS[provider].items()
        if variable in secrets
    ]
    return bool(verdicts) and all(verdicts)


def _easypost(secret: str, call: Call) -> bool:
    """Its client libraries check the first header, and its help centre describes the second."""
    key, headers = _bytes(unicodedata.normalize("NFKD", secret)), call.headers

    def signs(header: str, preamble: str) -> bool:
        return _same(headers.get(header, "").lower(), f"hmac-sha256-hex={_mac(key, preamble, call.body).hex()}")

    # The path is the one that EasyPost called, which a proxy may have changed since.
    sent_at, path = headers.get("x-timestamp", ""), headers.get("x-path", "")
    if signs("x-hmac-signature", ""):
        return True
    parts = parsedate_tz(sent_at) if signs("x-hmac-signature-v2", f"{sent_at}POST{path}") else None
    return parts is not None and _is_recent(mktime_tz(parts))


def _shippo(secret: str, call: Call) -> bool:
    parts = dict(part.strip().partition("=")[::2] for part in call.headers.get("shippo-auth-signature", "").split(","))
    sent_s = parts.get("t", "")
    is_signed = _same(parts.get("v1", "").lower(), _mac(_bytes(secret), f"{sent_s}.", call.body).hex())
    return is_signed and sent_s.isdecimal() and _is_recent(float(sent_s))


def _shippo_token(token: str, call: Call) -> bool:
    # A + that was not escaped in the address arrives as a space.
    return _same(call.query.get("token", "").replace(" ", "+"), token.replace(" ", "+"))


def _aftership(secret: str, call: Call) -> bool:
    expected = b64encode(_mac(_bytes(secret), "", call.body)).decode()
    return _same(call.headers.get("aftership-hmac-sha256", ""), expected)


# For each provider, the variables that can hold a secret, and how a call proves that it knows it.
PROOFS: dict[str, dict[str, Callable[[str, Call], bool]]] = {
    "easypost": {"DOORSTEP_EASYPOST_SECRET": _easypost},
    "shippo": {"DOORSTEP_SHIPPO_SECRET": _shippo, "DOORSTEP_SHIPPO_TOKEN": _shippo_token},
    "aftership": {"DOORSTEP_AFTERSHIP_SECRET": _aftership},
}


def _mac(key: bytes, preamble: str, body: bytes) -> bytes:
    return hmac.digest(key, _bytes(preamble) + body, "sha256")


def _same(offered: str, expected: str) -> bool:
    return hmac.compare_digest(_bytes(offered), _bytes(expected))


def _bytes(text: str) -> bytes:
    return text.encode(errors="surrogateescape")


def _is_recent(sent_s: float) -> bool:
    return abs(time.time() - sent_s) <= _TOLERANCE_S
