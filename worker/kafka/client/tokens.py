"""The tokens of an OAUTHBEARER login: from an OAuth server, or from AWS's signer for MSK."""

import asyncio
import base64
import threading
import time
from collections.abc import Callable, Mapping
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from http.client import HTTPException
from types import ModuleType
from typing import Annotated, Literal
from urllib.error import HTTPError
from urllib.parse import quote_plus, urlencode
from urllib.request import Request, urlopen

import msgspec
from aiokafka import errors
from aiokafka.abc import AbstractTokenProvider

from worker.errors import OddsmithError, require
from worker.kafka.monitoring.logs import log
from worker.settings.tls import tls_context
from worker.settings.worker import KafkaSettings, OAuthSettings

_RENEW_AT, _USE_UNTIL = 0.5, 0.9
"""Shares of a token's life."""
_RETRY_SECONDS = 1.0
_TIMEOUT_SECONDS = 5
_MOST_BYTES = 1 << 20


class _Token(msgspec.Struct):
    access_token: Annotated[str, msgspec.Meta(pattern=r"^[!-~]+\Z")]
    expires_in: Annotated[float, msgspec.Meta(gt=0)] = 60.0

    def __repr__(self) -> str:
        return "<token>"


class _Refusal(msgspec.Struct):
    """Only RFC 6749's own words are shown: a server's free text may repeat the secret."""

    error: Literal[
        "invalid_request",
        "invalid_client",
        "invalid_grant",
        "invalid_scope",
        "unauthorized_client",
        "unsupported_grant_type",
        "access_denied",
    ]


class Tokens(AbstractTokenProvider):  # type: ignore[misc]
    """One token for all connections, on any event loop. While it serves, none waits for the next."""

    def __init__(self, fetch: Callable[[], _Token], extensions: Mapping[str, str]) -> None:
        self._fetch, self._extensions = fetch, extensions
        self._lock = threading.Lock()
        self._pool = ThreadPoolExecutor(1, "tokens")
        self._renewal: Future[None] | None = None
        self._token: _Token | None = None
        self._renew_at = self._use_until = 0.0
        self._failure = "the token ran out as it came"

    async def token(self) -> str:
        with self._lock:
            if self._renewal is None or (self._renewal.done() and time.monotonic() >= self._renew_at):
                self._renewal = self._pool.submit(self._renew)
        if time.monotonic() >= self._use_until:
            await asyncio.shield(asyncio.wrap_future(self._renewal))
        if self._token is None or time.monotonic() >= self._use_until:
            # aiokafka tries again after this kind of error. Any other would end its background tasks.
            raise errors.KafkaConnectionError(self._failure)
        return self._token.access_token

    def extensions(self) -> Mapping[str, str]:
        return self._extensions

    def _renew(self) -> None:
        asked = time.monotonic()
        try:
            self._token = token = self._fetch()
        except OddsmithError as error:
            self._failure, self._renew_at = str(error), time.monotonic() + _RETRY_SECONDS
            if self._token:  # the first failure ends the command, which reports it
                log.warning("token not renewed", cause=error)
        else:
            self._renew_at = asked + _RENEW_AT * token.expires_in
            self._use_until = asked + _USE_UNTIL * token.expires_in


def tokens_for(kafka: KafkaSettings) -> Tokens | None:
    """None for a mechanism that has no tokens."""
    if kafka.mechanism == "OAUTHBEARER":
        return Tokens(partial(_from_server, kafka.oauth), kafka.oauth.extensions)
    if kafka.mechanism == "AWS_MSK_IAM":
        signer = require("aws_msk_iam_sasl_signer.MSKAuthTokenProvider", "msk")
        return Tokens(partial(_from_signer, signer, kafka.aws_region), {})
    return None


def _from_server(oauth: OAuthSettings) -> _Token:
    """The client credentials grant of RFC 6749."""
    form = {"grant_type": "client_credentials"} | ({"scope": oauth.scope} if oauth.scope else {})
    request = Request(oauth.token_url, urlencode(form).encode(), {"Accept": "application/json"})
    login = f"{quote_plus(oauth.client_id)}:{quote_plus(oauth.client_secret)}"
    request.add_unredirected_header("Authorization", f"Basic {base64.b64encode(login.encode()).decode()}")
    context = tls_context("kafka.oauth", oauth.ca_file)
    try:
        with urlopen(request, timeout=_TIMEOUT_SECONDS, context=context) as answer:
            # Not strict, because some servers give the lifetime as text.
            return msgspec.json.decode(answer.read(_MOST_BYTES), type=_Token, strict=False)
    except HTTPError as error:
        cause = f"it answers HTTP {error.code}"
        with error, suppress(ValueError, OSError, HTTPException):
            cause += f", {msgspec.json.decode(error.read(_MOST_BYTES), type=_Refusal).error}"
        if error.code < 500:
            cause += ". Check kafka.oauth.client_id, client_secret, scope and token_url"
    except OSError as error:
        cause = f"{getattr(error, 'reason', error)}. Check kafka.oauth.token_url and ca_file"
    except (ValueError, HTTPException):
        cause = "its answer is not a token. Check kafka.oauth.token_url"
    raise OddsmithError(f"cannot get a token from {oauth.token_url}: {cause}")


def _from_signer(signer: ModuleType, region: str | None) -> _Token:
    try:
        token, expiry = signer.generate_auth_token(region)
    except Exception as error:
        # Where AWS's chain finds no credentials, the signer stumbles over None.
        cause = "no AWS credentials were found" if isinstance(error, AttributeError) else error
        raise OddsmithError(f"cannot sign a token for MSK: {cause}") from None
    return _Token(token, expiry / 1000 - time.time())
