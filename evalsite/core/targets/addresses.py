"""Which addresses may be called."""

import ipaddress
import re
import socket
from contextlib import suppress
from fnmatch import fnmatchcase
from urllib.parse import unquote, urlsplit

from evalsite.core.targets import config

IPAddress = ipaddress.IPv4Address | ipaddress.IPv6Address

# Clouds hand out their machines' credentials at link-local addresses, and at these.
_METADATA_SERVICES = frozenset(
    map(ipaddress.ip_address, ("fd00:ec2::254", "fd20:ce::254", "100.100.100.200"))
)
_NAT64 = ipaddress.ip_network("64:ff9b::/96")
_AWS_REGION = re.compile(r"\.([a-z]{2,4}(?:-[a-z]+)+-\d+)\.")
_HOST_NAME = re.compile(r"[\w.-]+")


def address_problem(url: str) -> str | None:
    """Why this can't be a target's address, if it can't."""
    try:
        parts = urlsplit(url)
        host, _ = parts.hostname, parts.port
        host = host and host.encode("idna").decode()
    except ValueError:
        return "This is not a valid address: check its host and port."
    if parts.scheme not in ("http", "https") or not host:
        return "The address must start with http:// or https:// and name a host."
    if "@" in parts.netloc:
        return "The address may not hold a user name or password. Give the target a key instead."
    if not url.isprintable() or " " in url or "\\" in url or "#" in url:
        return "The address may not hold spaces, control characters, '\\' or '#'."
    if not _HOST_NAME.fullmatch(host) and as_ip(host) is None:
        return f"'{host}' is not a valid host name."
    if has_dot_segment(parts.path):
        return "The address may not hold '.' or '..' as a part of its path."
    return host_problem(host)


def host_problem(host: str) -> str | None:
    ip = as_ip(host)
    if ip is not None and is_link_local(ip):
        return f"{host} is a link-local or cloud metadata address, which is never called."
    allowed = config.allowed_hosts()
    if allowed and not any(_matches(host, ip, pattern) for pattern in allowed):
        return f"{host} is not among the hosts that the operator allows (EVALSITE_TARGET_HOSTS)."
    return None


def as_ip(host: str) -> IPAddress | None:
    """The address that the host spells, in any notation that the system's resolver takes."""
    with suppress(ValueError):
        return ipaddress.ip_address(host.partition("%")[0])
    with suppress(OSError, ValueError):
        return ipaddress.ip_address(socket.inet_aton(host.rstrip(".")))
    return None


def is_link_local(ip: IPAddress) -> bool:
    ip = _unwrapped(ip)
    return ip.is_link_local or ip in _METADATA_SERVICES


def is_private(ip: IPAddress) -> bool:
    """Whether it is this machine's, or in a network that the internet can't reach."""
    ip = _unwrapped(ip)
    return not ip.is_global or (isinstance(ip, ipaddress.IPv6Address) and ip.is_site_local)


def _unwrapped(ip: IPAddress) -> IPAddress:
    if isinstance(ip, ipaddress.IPv6Address) and (ip.ipv4_mapped or ip in _NAT64):
        return ipaddress.IPv4Address(ip.packed[-4:])
    return ip


def consent_refusal(host: str) -> str:
    return (
        f"{host} is a loopback or private address, and others can reach this server. An operator "
        f"allows it once, with `evalsite target allow {host}` or under Allowed hosts in the admin."
    )


def host_of(address: str) -> str:
    """One spelling of the host of an address, which may be the bare host."""
    if (ip := as_ip(address)) is None:
        host = urlsplit(address if "://" in address else f"//{address}").hostname or ""
        host = host.encode("idna").decode().rstrip(".")
        if (ip := as_ip(host)) is None:
            return host
    return str(_unwrapped(ip))


def is_listed(host: str) -> bool:
    """Whether EVALSITE_TARGET_HOSTS names it."""
    patterns = [pattern for pattern in config.allowed_hosts() if pattern != "*"]
    return any(_matches(host, as_ip(host), pattern) for pattern in patterns)


def _matches(host: str, ip: IPAddress | None, pattern: str) -> bool:
    if ip is not None:
        with suppress(ValueError):
            return ip in ipaddress.ip_network(pattern, strict=False)
    return fnmatchcase(host.lower().rstrip("."), pattern.lower())


def has_dot_segment(path: str) -> bool:
    return any(unquote(segment) in (".", "..") for segment in path.split("/"))


def normal_address(url: str) -> str:
    """One spelling for addresses that lead to the same place. The query is not part of it."""
    parts = urlsplit(url)
    default_port = ":443" if parts.scheme == "https" else ":80"
    host = parts.netloc.lower().removesuffix(default_port)
    return f"{parts.scheme}://{host}{parts.path.rstrip('/')}"


def is_same_origin(one: str, other: str) -> bool:
    return urlsplit(normal_address(one))[:2] == urlsplit(normal_address(other))[:2]


def is_same_address(one: str, other: str) -> bool:
    same_query = urlsplit(one).query == urlsplit(other).query
    return same_query and normal_address(one) == normal_address(other)


def is_within(url: str, base: str) -> bool:
    return f"{normal_address(url)}/".startswith(f"{normal_address(base)}/")


def region_in(url: str) -> str:
    found = _AWS_REGION.search(url)
    return found[1] if found else ""
