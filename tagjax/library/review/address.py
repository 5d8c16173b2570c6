"""Where a library's page is: a token and a port that outlast the server, so that old tabs go on.

The token is in the path and not in a cookie, because a browser would send a cookie to every other
port of this computer too.
"""

import contextlib
import secrets
import socket
import warnings
from typing import NamedTuple

import msgspec

from tagjax.errors import InputError
from tagjax.io import files
from tagjax.library.catalogue import finding

HOST = "127.0.0.1"
_PORTS = range(20000, 30000)  # Below those that systems hand out.


class _Record(msgspec.Struct):
    """What the last run left, for this user alone."""

    token: str
    port: int
    version: int = 1


class Address(NamedTuple):
    """A token, and listening sockets: the page's own, and then any that the last run's page had."""

    token: str
    sockets: list[socket.socket]

    @property
    def origins(self) -> list[str]:
        """Each socket's, as a browser spells it."""
        return [f"http://{HOST}:{x.getsockname()[1]}".removesuffix(":80") for x in self.sockets]


def claim(key: str, port: int | None) -> Address:
    """Listens for the catalogue with this `key`, on `port` or else on the library's own.

    A browser keeps unsent answers by port, so it also listens where the last run did.
    """
    (folder := finding.data_folder() / "addresses").mkdir(0o700, parents=True, exist_ok=True)
    path, own = folder / f"{key}.json", _PORTS[int(key, 16) % len(_PORTS)]
    try:
        last = msgspec.json.decode(path.read_bytes(), type=_Record)
    except (FileNotFoundError, msgspec.MsgspecError):
        last = _Record(secrets.token_urlsafe(24), own if port is None else 0)
    try:  # Unlike waitress's own socket, this one fails on a busy port on Windows too.
        sockets = [socket.create_server((HOST, own if port is None else port))]
    except OSError as error:
        if port is not None:
            reason = f"Cannot listen on port {port} ({error.strerror}); choose another --port."
            raise InputError(reason) from error
        warnings.warn(f"Port {own} is busy, so the page has another address.", stacklevel=1)
        sockets = [socket.create_server((HOST, 0))]
    with contextlib.suppress(OSError):  # It is the same one, or is another program's by now.
        sockets += [socket.create_server((HOST, last.port))] if last.port else []
    record = _Record(last.token, sockets[0].getsockname()[1])
    files.write_text(path, msgspec.json.encode(record).decode())
    return Address(last.token, sockets)
