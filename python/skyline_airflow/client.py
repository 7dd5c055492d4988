"""Calls Skyline's HTTP API, with only the standard library."""

import http.client
import json
import os
import urllib.error
import urllib.parse
import urllib.request
from typing import Any

Json = dict[str, Any]


class SkylineError(Exception):
    """A request failed. `code` is the API's stable code, or "unreachable" if it gave none."""

    def __init__(self, code: str, detail: str) -> None:
        super().__init__(detail)
        self.code = code


class Client:
    """The server and the token default to SKYLINE_SERVER and SKYLINE_TOKEN."""

    def __init__(
        self, server: str | None = None, token: str | None = None, timeout: float = 3
    ) -> None:
        server = server or os.environ.get("SKYLINE_SERVER") or "127.0.0.1:9998"
        self.server = (server if "://" in server else f"http://{server}").rstrip("/")
        self.timeout = timeout
        self._token = (token or os.environ.get("SKYLINE_TOKEN", "")).strip()

    def recommendation(self, pipeline: str, input_bytes: int | None = None) -> Json:
        """What each step of a pipeline asked for, used, and should ask for."""
        name = urllib.parse.quote(pipeline, safe="")
        return self.request("GET", f"pipelines/{name}/recommendation", input_bytes=input_bytes)

    def upload(self, log: bytes, name: str = "upload") -> Json:
        """Imports a log in any format, and returns the counts of what was added and skipped."""
        return self.request("POST", "logs", log, name=name)

    def request(
        self, method: str, path: str, body: bytes | Json | None = None, **query: Any
    ) -> Json:
        """Calls any route below /api/v1. A parameter that is None is left out."""
        given = {
            key: json.dumps(value) if isinstance(value, bool) else value
            for key, value in query.items()
            if value is not None
        }
        url = f"{self.server}/api/v1/{path}?{urllib.parse.urlencode(given)}"
        try:
            request = urllib.request.Request(url, method=method)
            if isinstance(body, dict):
                request.data = json.dumps(body).encode()
                request.add_header("Content-Type", "application/json")
            elif body is not None:
                request.data = body
                request.add_header("Content-Type", "application/octet-stream")
            if self._token:
                request.add_unredirected_header("Authorization", f"Bearer {self._token}")
            with urllib.request.urlopen(request, timeout=self.timeout) as reply:
                return dict(json.loads(reply.read() or b"{}"))
        except urllib.error.HTTPError as refusal:
            raise _problem(refusal) from None
        except (OSError, http.client.HTTPException, ValueError, TypeError) as error:
            raise SkylineError("unreachable", f"{self.server}: {error}") from error


def _problem(refusal: urllib.error.HTTPError) -> SkylineError:
    try:
        problem = json.load(refusal)
        return SkylineError(problem["code"], problem["detail"])
    except (OSError, http.client.HTTPException, ValueError, KeyError, TypeError):
        return SkylineError("unreachable", f"something other than Skyline answered {refusal.code}")
