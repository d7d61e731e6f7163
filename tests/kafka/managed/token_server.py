"""An OAuth server on loopback, which grants unsigned tokens for client credentials."""

import base64
import json
import threading
import time
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qsl, unquote_plus

SECRET = "only for:this+test"


def _part(claims):
    return base64.urlsafe_b64encode(json.dumps(claims).encode()).decode().rstrip("=")


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        form = dict(parse_qsl(self.rfile.read(int(self.headers["Content-Length"])).decode()))
        login = base64.b64decode(self.headers["Authorization"].removeprefix("Basic ")).decode()
        status, body = self.server.grant(*map(unquote_plus, login.split(":")), form)
        self.send_response(status)
        self.end_headers()
        self.wfile.write(json.dumps(body).encode())

    def log_message(self, *_):
        pass


class TokenServer(ThreadingHTTPServer):
    """Set `answer` to a status and a body, to have it fail."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}/token"
        self.seconds, self.answer = 600, None
        self.asked, self.granted = 0, []
        threading.Thread(target=self.serve_forever, args=[0.02], daemon=True).start()

    def grant(self, client, secret, form):
        self.asked += 1
        if self.answer:
            return self.answer
        if secret != SECRET or form["grant_type"] != "client_credentials":
            return 401, {"error": "invalid_client", "error_description": f"{secret} is wrong"}
        claims = {"sub": client, "exp": time.time() + self.seconds, "scope": form.get("scope", "none")}
        self.granted.append(f"{_part({'alg': 'none'})}.{_part(claims)}.")
        return 200, {"access_token": self.granted[-1], "token_type": "Bearer", "expires_in": self.seconds}

    def close(self):
        self.shutdown()
        self.server_close()
