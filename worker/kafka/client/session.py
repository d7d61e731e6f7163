"""One connection to a broker, which knows when its login runs out. This overrides aiokafka's private parts.

A broker with `connections.max.reauth.ms` hangs up on the first request after that, and aiokafka never logs in
again. Replacing the connection in time also works where the new login has another principal, as on AWS.
"""

import asyncio
import math
import time
from collections.abc import Awaitable
from typing import Any

from aiokafka import errors
from aiokafka.conn import AIOKafkaConnection, CloseReason
from aiokafka.protocol.admin import SaslAuthenticateRequest

_REPLACE_AT = 0.8
"""The share of a login's life."""


class Session(AIOKafkaConnection):  # type: ignore[misc]
    _replace_at = math.inf

    @property
    def expiring(self) -> bool:
        return time.monotonic() >= self._replace_at

    async def retire(self) -> None:
        """Close once all is answered. A broker answers in order, so a new request would wait as long."""
        if unanswered := [answer for _, _, answer in self._requests]:
            await asyncio.wait(unanswered)
        self.close(reason=CloseReason.SHUTDOWN)

    def send(self, request: Any, expect_response: bool = True) -> Any:
        answer = super().send(request, expect_response)
        return self._logged_in(answer) if isinstance(request, SaslAuthenticateRequest) else answer

    async def _logged_in(self, pending: Awaitable[Any]) -> Any:
        asked, answer = time.monotonic(), await pending
        if self._sasl_mechanism == "OAUTHBEARER" and answer.sasl_auth_bytes:
            # RFC 7628 refuses a token with a challenge, which aiokafka would take for success.
            reason = answer.sasl_auth_bytes.decode(errors="replace")
            raise errors.AuthenticationFailedError(f"the broker refuses the token: {reason}")
        if milliseconds := getattr(answer, "session_lifetime_ms", 0):
            self._replace_at = asked + _REPLACE_AT * milliseconds / 1000
        return answer
