"""Who may ask, from which page, and how much they may send. Every request passes here first."""

import hashlib
import re
from hmac import compare_digest
from ipaddress import ip_address
from typing import NamedTuple

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import JSONResponse, RedirectResponse, Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

API = "/api/"
MAX_UPLOAD = 256 << 20
_MAX_JSON = 4 << 20
_YEAR_S = 365 * 86_400
_HOST = re.compile(r"(?:\[([0-9a-f:.]+)\]|([\w.-]+))(?::\d{1,5})?", re.ASCII)
_POLICY = "default-src 'self'; base-uri 'none'; form-action 'self'; frame-ancestors 'none'; object-src 'none'"
_HEADERS = [
    (b"content-security-policy", _POLICY.encode()),
    (b"x-content-type-options", b"nosniff"),
    (b"cross-origin-resource-policy", b"same-origin"),
    (b"referrer-policy", b"same-origin"),
]


class Access(NamedTuple):
    """With no token, the server is for this machine alone."""

    token: str | None = None
    names: frozenset[str] = frozenset()  # that it answers to, besides addresses and localhost

    def answers_to(self, host: str) -> bool:
        """A page can point a name of its own at this machine, but it cannot do that with an address."""
        if not (match := _HOST.fullmatch(host.lower())):
            return False
        name = (match[1] or match[2]).rstrip(".")
        try:
            return ip_address(name).is_loopback or bool(self.token)
        except ValueError:
            return name == "localhost" or name in self.names

    def accepts(self, offered: str) -> bool:
        return not self.token or compare_digest(offered.encode(errors="replace"), self.token.encode())

    @property
    def cookie(self) -> str:
        """Cookies ignore the port, so two servers on one machine need two names."""
        return f"wildhash-{hashlib.sha256((self.token or '').encode()).hexdigest()[:8]}"


class Guard:
    def __init__(self, app: ASGIApp, access: Access, max_upload: int) -> None:
        self._app, self._access, self._max_upload = app, access, max_upload

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            return await self._app(scope, receive, send)
        request, received = Request(scope), 0
        is_upload = request.headers.get("content-type", "").lower().startswith("multipart/form-data")
        limit = self._max_upload if is_upload else min(self._max_upload, _MAX_JSON)
        way_out = "Send less at once" + (", or raise --max-upload." if is_upload else ".")
        too_large = f"the request is over the limit of {limit / 2**20:g} MB. {way_out}"

        async def counted() -> Message:
            nonlocal received
            message = await receive()
            if (received := received + len(message.get("body", b""))) > limit:
                raise HTTPException(413, too_large)
            return message

        async def marked(message: Message) -> None:
            if message["type"] == "http.response.start":
                # What the library holds must not linger in the cache of a phone that may be lost.
                caching = b"no-store" if scope["path"].startswith(API) else b"no-cache"
                message["headers"] = [*message["headers"], *_HEADERS, (b"cache-control", caching)]
            await send(message)

        answer = self._refusal(request)
        if not answer and int(request.headers.get("content-length") or 0) > limit:
            answer = _refuse(413, too_large)
        await (answer or self._app)(scope, counted, marked)

    def _refusal(self, request: Request) -> Response | None:
        access, headers, path = self._access, request.headers, request.scope["path"]
        if not access.answers_to(host := headers.get("host", "")):
            return _refuse(403, "this server does not answer to that name. Use its address, or add --allow-host NAME.")
        if not path.startswith(API):  # The app's own files say nothing of the library.
            return self._admit(request.query_params["token"]) if "token" in request.query_params else None
        origin, site = headers.get("origin"), headers.get("sec-fetch-site", "none")
        if origin not in (None, f"http://{host}", f"https://{host}") or site not in ("none", "same-origin"):
            return _refuse(403, "another site's page may not use this server.")
        scheme, _, bearer = headers.get("authorization", "").partition(" ")
        if not access.accepts(bearer if scheme.lower() == "bearer" else request.cookies.get(access.cookie, "")):
            message = "this server needs its token. Open the link, or scan the code, that `wildhash serve` printed."
            return _refuse(401, message, {"www-authenticate": "Bearer"})
        return None

    def _admit(self, token: str) -> Response:
        """The token moves from the link to a cookie, where no script reads it and no address bar shows it."""
        response = RedirectResponse("/", 303)
        if self._access.token and self._access.accepts(token):
            response.set_cookie(self._access.cookie, token, _YEAR_S, httponly=True, samesite="strict")
        return response


def _refuse(status: int, message: str, headers: dict[str, str] | None = None) -> Response:
    return JSONResponse({"detail": message}, status, headers)
