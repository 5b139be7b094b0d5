"""What the name of a field says about its value."""

import enum
import re

from thena_redact._triggers import KEY_KINDS, SAME_SECRET


class Role(enum.Enum):
    PASSWORD = enum.auto()  # Any value is secret, and may hold spaces.
    HEADER = enum.auto()  # The same, after a scheme such as "Bearer".
    TOKEN = enum.auto()  # Any value is secret, and is one word.
    LIKELY = enum.auto()  # A value that looks random is secret.
    VAGUE = enum.auto()  # The same, unless it is a hash or a UUID.

    @property
    def is_certain(self) -> bool:
        return self not in (Role.LIKELY, Role.VAGUE)


_WORDS = re.compile(rb"[A-Z]?[a-z]+|[A-Z]+(?![a-z])|\d+")
_SAME_SECRET = re.compile(rf"(?:_(?:{SAME_SECRET}|b|\d+))+$")

# The first that matches counts. Names are in snake_case by now.
_ROLES = [
    (re.compile(pattern), role)
    for pattern, role in [
        (r"(?:^|_)(?:has|is|use|max|min|num|n)_[a-z]+$", Role.VAGUE),
        (
            r"(?:^|_)(?:[be]os|pad|unk|sep|cls|mask|stop|start|end|first|last|per)_token$",
            Role.VAGUE,
        ),
        (r"(?:^|_)(?:page|next|continuation|cancellation|sync|idempotency)_token$", None),
        (
            r"(?:pass_?(?:word|wd|phrase|code)s?|pwd|[^_]_pass|secrets?|credentials?)$",
            Role.PASSWORD,
        ),
        (r"(?:authorization|(?:^|_)cookies?)$", Role.HEADER),
        (r"(?:token|(?:api|access|auth|refresh)_?tokens|^pass)$", Role.TOKEN),
        (rf"(?:{KEY_KINDS})_?keys?$", Role.TOKEN),
        (r"secret_id$|session_?id$", Role.LIKELY),
        (r"_(?:ids?|name|file|path|dir|ur[il]|type|hash|digest|sha|arn|ref|fingerprint)$", None),
        (r"(?:public|pub|cache|idempotency|primary|foreign|partition|sort|row|object)_?key", None),
        (r"^(?:keys?|tokens|signature|session)$", Role.VAGUE),
        (r"(?:key|token|secret|password|passwd)s?(?:_|$)", Role.LIKELY),
        (r"(?:^|_)(?:o?auth|creds?|sig|signature|session|sid|pat|api|bearer)$", Role.LIKELY),
    ]
]


def snake_case(name: bytes) -> str:
    return b"_".join(_WORDS.findall(name)).lower().decode()


def role_of(name: bytes) -> Role | None:
    words = _SAME_SECRET.sub("", snake_case(name))
    return next((role for pattern, role in _ROLES if pattern.search(words)), None)
