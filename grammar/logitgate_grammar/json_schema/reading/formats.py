"""String formats, as the values that jsonschema, pydantic and zod all accept."""

import math
from base64 import urlsafe_b64encode
from collections.abc import Callable
from functools import cache
from typing import NamedTuple

from ...notations.regex import parse_pattern
from ...terms.algebra import Term, concat, intersect, negate, union
from ..shapes.scalars import StringShape

_HEX = "[0-9a-fA-F]"
_YEAR = "([1-9][0-9]{3}|0[1-9][0-9]{2}|00[1-9][0-9]|000[1-9])"
_BY_FOUR = "(0[48]|[2468][048]|[13579][26])"
_DAY = "((0[1-9]|1[0-2])-(0[1-9]|1[0-9]|2[0-8])|(0[13-9]|1[0-2])-(29|30)|(0[13578]|1[02])-31)"
_DATE = f"({_YEAR}-{_DAY}|([0-9]{{2}}{_BY_FOUR}|{_BY_FOUR}00)-02-29)"
_CLOCK = "([01][0-9]|2[0-3]):[0-5][0-9]"
_LOCAL_TIME = rf"{_CLOCK}:[0-5][0-9](\.[0-9]{{1,9}})?"
_TIME = f"{_LOCAL_TIME}(Z|[+-]{_CLOCK})"
_N = "[0-9]{1,5}"
_SPAN = f"T({_N}H({_N}M({_N}S)?)?|{_N}M({_N}S)?|{_N}S)"
_DURATION = f"P(({_N}Y({_N}M({_N}D)?)?|{_N}M({_N}D)?|{_N}D)({_SPAN})?|{_SPAN}|{_N}W)"

_OCTET = "(25[0-5]|2[0-4][0-9]|1[0-9]{2}|[1-9]?[0-9])"
_IPV4 = rf"({_OCTET}\.){{3}}{_OCTET}"
_GROUP = _HEX + "{1,4}"
_IPV4_PREFIX = "/(3[0-2]|[12]?[0-9])"
_IPV6_PREFIX = "/(12[0-8]|1[01][0-9]|[1-9]?[0-9])"


def _groups(least: int, most: int) -> str:
    if most == 0:
        return ""
    some = f"{_GROUP}(:{_GROUP}){{{max(least - 1, 0)},{most - 1}}}"
    return some if least else f"({some})?"


_SHORTENED = "|".join(f"{_groups(n, n)}::{_groups(0, 7 - n)}" for n in range(8))
_IPV6 = f"({_groups(8, 8)}|{_SHORTENED}|::([fF]{{4}}:)?{_IPV4})"

_LABEL = "[A-Za-z0-9]([A-Za-z0-9-]{0,61}[A-Za-z0-9])?"
_IDN_LABEL = "[A-Za-z0-9](-?[A-Za-z0-9]){0,31}"  # IDNA reserves most labels with two hyphens
_MAILBOX = rf"[\w+-]([.']?[\w+-]){{0,31}}@({_IDN_LABEL}\.)+"
_RESERVED_DOMAINS = "(?i)arpa|invalid|local|localhost|onion|test"

_PORT = "(6553[0-5]|655[0-2][0-9]|65[0-4][0-9]{2}|6[0-4][0-9]{3}|[1-5][0-9]{4}|[1-9][0-9]{0,3})"
_HOST = rf"((\w(-?\w)*\.)*[A-Za-z](-?\w)*|{_IPV4}|\[{_IPV6}\])"
_AUTHORITY = rf"//([\w.~+-]+(:[\w.~+!$&*-]+)?@)?{_HOST}(:{_PORT})?"
_SCHEME = "[A-Za-z][A-Za-z0-9+.-]*"
_WEB_SCHEMES = "(?i)https?|wss?|ftp|file"
_INTERNATIONAL = r"\u00a0-\ud7ff"

_ESCAPED = r"\\[dDwWsS.*+?^$(){}\[\]|/\\]"
_SET = rf"\[\^?-?(a-z|A-Z|0-9|1-9|a-f|A-F|[\w .*+?@#%:/,!]|{_ESCAPED}|\\-)+-?\]"
_ATOM = rf"([\w .@#%:;/,!=<>'\"~&-]|{_ESCAPED}|{_SET})"
_COUNT = r"([*+?]\??|\{[0-9]{1,3},?\}|\{[01],[1-9][0-9]{0,2}\}|\{[2-9],[1-9][0-9]{1,2}\})?"
_FLAT_REGEX = rf"({_ATOM}{_COUNT}|[|^$])*"
_REGEX = rf"({_ATOM}{_COUNT}|[|^$]|\((\?:)?{_FLAT_REGEX}\){_COUNT})*"

_JSON_POINTER = r"(/([^/~]|~[01])*)*"
_VARIABLE = r"\w+(\.\w+)*(\*|:[1-9][0-9]{0,2})?"
_URI_TEMPLATE = (
    rf"([\w!#$&()*+,./:;=?@\[\]~-]|%{_HEX}{{2}}|\{{[+#./;?&]?{_VARIABLE}(,{_VARIABLE})*\}})*"
)
_BASE64 = "(X{4})*(X[AQgw]==|X{2}[AEIMQUYcgkosw048]=)?"
_BASE64_URL = "(X{4})*(X[AQgw]|X{2}[AEIMQUYcgkosw048])?".replace("X", "[A-Za-z0-9_-]")
_JWT_HEADERS = "|".join(
    urlsafe_b64encode(b'{"alg":"%s","typ":"JWT"}' % algorithm).decode()
    for algorithm in (b"HS256", b"HS384", b"HS512", b"RS256", b"RS512", b"ES256", b"EdDSA")
)


def _uuid(versions: str) -> str:
    return f"{_HEX}{{8}}-{_HEX}{{4}}-[{versions}]{_HEX}{{3}}-[89abAB]{_HEX}{{3}}-{_HEX}{{12}}"


class _Format(NamedTuple):
    pattern: str | Callable[[], Term]
    plausible: str = "(?s).*"
    """Every value that any validator accepts matches this. A `not` needs to know."""
    max_length: float = math.inf


def _ipv4_networks() -> str:
    """A network has no bit set beyond its prefix."""
    forms = [r"0\.0\.0\.0/0"]
    for length in range(1, 33):
        whole, bits = divmod(length - 1, 8)
        octets = "|".join(map(str, range(0, 256, 1 << 7 - bits))) if bits < 7 else _OCTET
        forms.append(rf"({_OCTET}\.){{{whole}}}({octets})(\.0){{{3 - whole}}}/{length}")
    return "|".join(forms)


_IPV6_NETWORKS = "|".join(
    ["::/0", f"{_IPV6}/128", *(f"{_groups(1, n)}::/{16 * n}" for n in range(1, 8))]
)


def _email() -> Term:
    domain = intersect(parse_pattern("[A-Za-z]{2,63}"), negate(parse_pattern(_RESERVED_DOMAINS)))
    return concat(parse_pattern(_MAILBOX), domain)


def _uri(extra: str = "", relative: bool = False, schemes: str = _SCHEME) -> Term:
    """URIs by RFC 3986 that browsers' URL parsers, which pydantic and zod follow, also accept."""
    char = rf"([\w.~!$&'()*+,;=:@{extra}-]|%{_HEX}{{2}})"
    path, end = f"(/{char}*)*", rf"(\?({char}|[/?])*)?(#({char}|[/?])*)?"
    other_scheme = intersect(parse_pattern(schemes), negate(parse_pattern(_WEB_SCHEMES)))
    not_file = intersect(parse_pattern(schemes), negate(parse_pattern("(?i)file")))
    starts = [
        concat(not_file, parse_pattern(f":{_AUTHORITY}")),
        concat(other_scheme, parse_pattern(f":/?{char}+")),
        concat(
            intersect(parse_pattern(schemes), parse_pattern("file")),
            parse_pattern(f"://({_HOST}|/{char}*)"),
        ),
    ]
    located = concat(union(starts), parse_pattern(path + end))
    if not relative:
        return located
    first = char.replace(":", "")
    return union([located, parse_pattern(f"(({_AUTHORITY}|/{char}+|{first}+){path}|/|){end}")])


_FORMATS = {
    "date": _Format(_DATE, r"\d{4}-\d\d-\d\d\n?"),
    "time": _Format(_TIME, r"(?s)\d\d:\d\d.*"),
    "date-time": _Format(f"{_DATE}T{_TIME}", r"(?s)\d{4}-\d\d-\d\d.\d\d:.*"),
    "time-local": _Format(_LOCAL_TIME),
    "date-time-local": _Format(f"{_DATE}T{_LOCAL_TIME}"),
    "duration": _Format(_DURATION, "(?s)[+-]?P.*"),
    "hostname": _Format(rf"{_LABEL}(\.{_LABEL})*", "[^:/@ ]+", 253),
    "idn-hostname": _Format(rf"{_IDN_LABEL}(\.{_IDN_LABEL})*", "[^:/@ ]*", 253),
    "ipv4": _Format(_IPV4, r"\d+\.\d+\.\d+\.\d+"),
    "ipv6": _Format(_IPV6, "(?s).*:.*"),
    "uuid": _Format(f"{_uuid('1-8')}|0{{8}}(-0{{4}}){{3}}-0{{12}}", "(?s).{32,}"),
    "json-pointer": _Format(_JSON_POINTER, "(?s)(/.*)?"),
    "relative-json-pointer": _Format(f"(0|[1-9][1-9]?0?)(#|{_JSON_POINTER})", r"(?s)\d.*"),
    "uri-template": _Format(_URI_TEMPLATE),
    "regex": _Format(_REGEX),
    **{f"uuid{version}": _Format(_uuid(version)) for version in "1345678"},
    "guid": _Format(f"{_HEX}{{8}}(-{_HEX}{{4}}){{3}}-{_HEX}{{12}}"),
    "base64": _Format(_BASE64.replace("X", "[A-Za-z0-9+/]")),
    "base64url": _Format("([A-Za-z0-9_-]{4})*"),
    "ipvanyaddress": _Format(f"{_IPV4}|{_IPV6}"),
    "ipv4interface": _Format(f"{_IPV4}({_IPV4_PREFIX})?"),
    "ipv6interface": _Format(f"{_IPV6}({_IPV6_PREFIX})?"),
    "ipvanyinterface": _Format(f"{_IPV4}({_IPV4_PREFIX})?|{_IPV6}({_IPV6_PREFIX})?"),
    "cidrv4": _Format(_IPV4 + _IPV4_PREFIX),
    "cidrv6": _Format(_IPV6 + _IPV6_PREFIX),
    "fraction": _Format(r"-?[0-9]+(/[1-9][0-9]*|\.[0-9]+)?"),
    "e164": _Format(r"\+[1-9][0-9]{6,14}"),
    "ulid": _Format("[0-7][0-9A-HJKMNP-TV-Z]{25}"),
    "jwt": _Format(rf"({_JWT_HEADERS})\.{_BASE64_URL}\.{_BASE64_URL}", r"(?s).*\..*\..*"),
    "ipv4network": _Format(_ipv4_networks()),
    "ipv6network": _Format(_IPV6_NETWORKS),
    "ipvanynetwork": _Format(f"{_ipv4_networks()}|{_IPV6_NETWORKS}"),
    "email": _Format(_email, "(?s).*@.*", 254),
    "idn-email": _Format(_email, "(?s).*@.*", 254),
    "name-email": _Format(
        lambda: concat(parse_pattern("[A-Za-z]+( [A-Za-z]+)* <"), _email(), parse_pattern(">")),
        max_length=254,
    ),
    "uri": _Format(_uri, "(?s).*:.*"),
    "iri": _Format(lambda: _uri(_INTERNATIONAL), "(?s).*:.*"),
    "uri-reference": _Format(lambda: _uri(relative=True)),
    "iri-reference": _Format(lambda: _uri(_INTERNATIONAL, relative=True)),
    "http-url": _Format(lambda: _uri(schemes="https?"), "(?s).*:.*"),
}
KNOWN_FORMATS = frozenset(_FORMATS)
SPELLED_OUT_FORMATS = frozenset(
    {"cuid", "cuid2", "nanoid", "ksuid", "xid", "emoji", "hex", "mac"}
    | {"includes", "starts_with", "ends_with", "lowercase", "uppercase"}
)
"""zod's names for what the `pattern` beside them says in full."""


@cache
def conforming(name: str) -> StringShape:
    pattern, _, max_length = _FORMATS[name]
    term = parse_pattern(pattern) if isinstance(pattern, str) else pattern()
    return StringShape(term, 0, max_length, "format", is_date=name == "date")


@cache
def violating(name: str) -> StringShape:
    return StringShape(negate(parse_pattern(_FORMATS[name].plausible, surely=False)))
