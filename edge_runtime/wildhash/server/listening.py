"""The socket, the token that guards it, and the links that lead to it."""

import os
import secrets
import socket
import sys
from collections.abc import Sequence
from ipaddress import ip_address
from typing import Self

import psutil
import segno
import uvicorn

from wildhash.errors import WildhashError
from wildhash.home import home
from wildhash.library import Library
from wildhash.server.app import create_app
from wildhash.server.guard import Access

_TOKEN_FILE = "server-token"
_SHORTEST_TOKEN = 16


class Listening:
    """A bound socket. It comes before the models, so that a port in use is reported at once."""

    def __init__(self, host: str, port: int, names: Sequence[str] = (), new_token: bool = False) -> None:
        try:
            family, *_, address = socket.getaddrinfo(host, port, type=socket.SOCK_STREAM)[0]
            self.socket = socket.create_server(address, family=family, dualstack_ipv6=address[0] == "::")
        except (OSError, UnicodeError) as error:
            raise WildhashError(
                f"cannot listen on {host}:{port} ({error}). Choose another --host or --port."
            ) from error
        # Without it, a response's body waits for its header to be acknowledged, which takes 40 ms.
        self.socket.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        self._address, self._port = self.socket.getsockname()[:2]
        is_private = ip_address(self._address).is_loopback and not names
        token = read_token(new_token) if new_token or not is_private else None
        own = socket.gethostname().partition(".")[0]
        known = frozenset(name.lower() for name in (host, own, f"{own}.local", *names))
        self.access = Access() if is_private else Access(token, known)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.socket.close()

    def links(self) -> list[str]:
        """One for each address that another device could reach."""
        addresses = [self._address]
        if ip_address(self._address).is_unspecified:
            found = [one for ones in psutil.net_if_addrs().values() for one in ones if one.family == socket.AF_INET]
            addresses = [one.address for one in found if not ip_address(one.address).is_loopback] or ["127.0.0.1"]
        key = f"?token={self.access.token}" if self.access.token else ""
        return [f"http://{f'[{one}]' if ':' in one else one}:{self._port}/{key}" for one in addresses]

    def announce(self) -> None:
        for link in self.links():
            if self.access.token:
                segno.make_qr(link).terminal(sys.stderr, compact=True, border=2)
            print(link, flush=True)

    def serve(self, library: Library, max_upload: int) -> None:
        """Until the process is told to stop. Requests are not logged: they hold queries, places and the token."""
        config = uvicorn.Config(
            create_app(library, self.access, max_upload),
            log_level="warning",
            access_log=False,
            server_header=False,
            ws="none",
            timeout_keep_alive=60,
            timeout_graceful_shutdown=5,
        )
        uvicorn.Server(config).run([self.socket])


def read_token(renew: bool = False) -> str:
    """It is kept between runs, so that a phone's bookmark still works after a reboot. Only its owner can read it."""
    path = home() / _TOKEN_FILE
    if not renew and path.exists() and len(token := path.read_text("ascii", "ignore").strip()) >= _SHORTEST_TOKEN:
        return token
    path.parent.mkdir(parents=True, exist_ok=True)
    path.unlink(missing_ok=True)
    with os.fdopen(os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600), "w") as file:
        file.write(token := secrets.token_urlsafe(24))
    return token
