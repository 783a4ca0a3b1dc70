"""Traffic that stays on this machine never goes to the user's proxy."""

import os
import socket
from collections.abc import Iterator
from contextlib import contextmanager
from ipaddress import ip_address
from urllib.parse import urlsplit

# Only "*" also keeps httpx from setting up a proxy that it lacks the means for, such as SOCKS.
NO_PROXY = {"no_proxy": "*"}


@contextmanager
def direct_if_local(url: str) -> Iterator[None]:
    """Hide the proxy settings from HTTP clients made in the block, if the URL is on loopback."""
    before = os.environ.get("no_proxy")
    if _is_loopback(url):
        os.environ.update(NO_PROXY)
    try:
        yield
    finally:
        if before is None:
            os.environ.pop("no_proxy", None)
        else:
            os.environ["no_proxy"] = before


def loopback_exempt() -> dict[str, str]:
    """Return the variable for a program that may dial both this machine and others."""
    hosts = os.environ.get("no_proxy", os.environ.get("NO_PROXY", ""))
    return {"no_proxy": hosts if hosts == "*" else f"localhost,127.0.0.1,::1,{hosts}".rstrip(",")}


def _is_loopback(url: str) -> bool:
    try:
        found = socket.getaddrinfo(urlsplit(url).hostname or "", None)
    except OSError, ValueError:  # a name that only the proxy can look up
        return False
    return all(ip_address(address[0]).is_loopback for *_, address in found)
