"""Reads the credentials in HTTP schemes, URLs, commands and statements."""

import binascii
import re

from thena_redact import _looks
from thena_redact._spans import Span, nothing_until
from thena_redact._triggers import Trigger
from thena_redact._values import line_before, read_argument

_CREDENTIAL = re.compile(rb"\w++(?:[ \t]|\\++t|%20)++((?:[\w+/=~%|-]|\\++/|[.:](?=[\w-]))++)")
_CONSTANT = re.compile(rb"[A-Z]{1,15}+(?:_[A-Z]++)*+")
_IN_A_SENTENCE = re.compile(
    rb"bearer|\w++\s++(?:[A-Za-z]++,? [a-z(]|[A-Z_]++\b"
    rb"|(?i:token|auth|scheme|header|credential|prefix|format|type|error|realm)[a-z]*+(?![\w-]))"
)
_LAST_QUOTE = re.compile(rb"""(?<!\\)\\*+["'`]\Z""")
_PORT = re.compile(rb"\d{1,5}+(?:[/?#,)\]]|\\|\Z)|[$%{<]\S{0,40}?/")
_UP_TO_AT = re.compile(rb"""(?:[^\s"@\\]|\\++(?![nr"]))*+""")
_MORE_ATS = re.compile(rb"""(?:[^\s"'@\\/?,;<>]*+@)++""")
_GO_LOGIN = re.compile(rb"""(?:^|(?<=[\s"'=(`]))[\w.-]++:([^\s"]++)\Z""")

_OPTION = re.compile(rb""".(-\w|--[\w-]++)([ =]++|\\*+["'],\s*+)?""")
_USER = re.compile(rb"""(\\*+["'])?[^\s:"']{0,100}+:""")
_QUOTED_REST = re.compile(rb"""[^"'\\\n]*+""")
_MYSQL = re.compile(rb"\b(?:mysql\w*|mariadb[\w-]*|7z|unrar)\b[^|;&]*$")
_PASSWORD_OPTIONS = {
    b"-p": re.compile(rb"\b(?:sshpass\W*|(?:login|mongo\w*)\b[^|;&]*)$"),
    b"-a": re.compile(rb"\b(?:redis|valkey)-cli\b[^|;&]*$"),
}


def read_scheme(data: bytes, trigger: Trigger) -> Span | None:
    """`Bearer` or `Basic`, where no header's name says that a secret follows."""
    found = _CREDENTIAL.match(data, trigger.start)
    if not found:
        return None
    value = found[1]
    if data[trigger.start : trigger.start + 5].lower() == b"basic":
        is_secret = _is_encoded_login(value)
    else:
        is_a_word = _looks.is_plain_word(value) or _CONSTANT.fullmatch(value)
        is_secret = not (is_a_word and _IN_A_SENTENCE.match(data, trigger.start))
    return Span(*found.span(1)) if is_secret else nothing_until(found.start(1))


def _is_encoded_login(value: bytes) -> bool:
    try:
        login = binascii.a2b_base64(value.partition(b"%")[0] + b"==").decode()
    except ValueError:
        return False
    return ":" in login and login.isprintable() and not _looks.is_plain_word(value)


def read_url(data: bytes, trigger: Trigger) -> Span | None:
    if data.startswith(b"@", trigger.start):
        return _read_go_login(data, trigger.start)
    if data.startswith(b"@", trigger.end - 1):  # A token in the place of the user.
        start = data.rfind(b"/", trigger.start, trigger.end) + 1
        return Span(start, trigger.end - 1) if _looks.is_random(data[start : trigger.end]) else None
    start = trigger.end
    if _PORT.match(data, start):
        return None
    password = _UP_TO_AT.match(data, start)
    end = password.end() if password else start
    host = _MORE_ATS.match(data, end) if data.startswith(b"@", end) else None
    if not host:
        return nothing_until(end)
    end = host.end() - 1
    user = data[data.rfind(b"/", trigger.start, start) + 1 : start - 1]
    if data[start:end] in (b"", b"x-oauth-basic") and _looks.is_random(user):
        return Span(start - 1 - len(user), start - 1)
    return None if _looks.is_placeholder(data[start:end]) else Span(start, end)


def _read_go_login(data: bytes, at: int) -> Span | None:
    """`user:password@tcp(host)`, which has no scheme."""
    login = _GO_LOGIN.search(line_before(data, at))
    return Span(at - len(login[1]), at) if login and not _looks.is_placeholder(login[1]) else None


def read_option(data: bytes, trigger: Trigger) -> Span | None:
    """A short option, whose meaning depends on the command."""
    found = _OPTION.match(data, trigger.start)
    if not found:
        return None
    option, gap, start = found[1], found[2], found.end()
    command = data[max(0, trigger.start - 300) : trigger.start + 1]
    if option in _PASSWORD_OPTIONS:
        command = command.replace(b"\\\n", b" ").rpartition(b"\n")[2]
        is_attached = option == b"-p" and not gap and _MYSQL.search(command)
        if not is_attached and not _PASSWORD_OPTIONS[option].search(command):
            return None
        if not gap and data[trigger.start] in b"\"'" and data[start] in b"\"'\\":
            return None  # A lone "-p" in a list of arguments.
    elif b"curl" in command and (user := _USER.match(data, start)):
        start = user.end()
        if user[1] and (rest := _QUOTED_REST.match(data, start)):
            return None if _looks.is_placeholder(rest[0]) else Span(*rest.span())
    else:
        return None
    return read_argument(data, start)


def read_phrase(data: bytes, trigger: Trigger) -> Span | None:
    """SQL's `IDENTIFIED BY '...'`, a login in a .netrc, and `auth=("user", "...")`."""
    quote = _LAST_QUOTE.search(data, trigger.start, trigger.end)
    return read_argument(data, quote.start() if quote else trigger.end)
