"""Reads a field's name, and what joins it to its value."""

import re

from thena_redact._names import Role, role_of
from thena_redact._spans import Span
from thena_redact._triggers import KEY_KINDS, Trigger
from thena_redact._values import Field, line_before, read_argument, read_element, read_value

_NAME_BEFORE = re.compile(rb"(?:[\w.-](?!\\))*+")  # Reads backwards, and not into a `\n`.
_NAME = re.compile(rb"(?i:(?:%s) (?=key))?[\w.-]{1,100}+" % KEY_KINDS.encode())
_JOINT = re.compile(
    rb"""
      (?P<pair> (?:QUOTE)? (?:,BREAK*+|BREAK++) (?:QUOTE)? (?i:value) (?:QUOTE)? [:=] [ \t]*+
              | </(?:key|name)> BREAK*+ <(?:string|value)> )
    | (?P<comparison> (?:QUOTE\]?)? [ \t]*+ ===? [ \t]*+ )
    | (?P<element> (?:QUOTE | (?:\ [\w:]++=QUOTE[^"'<>\s]*+QUOTE)*+ ) > (?i:\s*+<value>)? )
    | (?P<assignment> (?P<quote>QUOTE) \]? BREAK*+ (?: :(?!:) BREAK*+ | =>? [ \t]*+ )
        | :\ ?[\w\[\]|&. ]{1,30}?\ =\ (?=[bruf]?QUOTE)
        | (?:\*\*)? (?:[ \t]|\\++t)*+ (?: := | =>? | :(?!:)(?:\*\*(?=\ ))? ) (?:[ \t]|\\++t)*+
        | (?i: %22%3a(?:%20|\+)?%22 | %3[ad] ) )
    | (?P<sentence> \ is:?\  )
    | (?P<argument> [ (] (?=QUOTE) )
    | (?P<neighbour> (?:QUOTE)? [,(] BREAK*+ | [ \t]++ )
    """.replace(b"QUOTE", rb"""\\*+["'`]""").replace(b"BREAK", rb"(?:\s|\\++[nrt])"),
    re.VERBOSE,
)
_FLAG = re.compile(rb"""--?([\w.-]++)(?:(?:[ \t]|\\++t)++|\\*+["'],(?:\s|\\++[nrt])*+)""")
_NO_ARGUMENT = re.compile(  # Another flag, a redirection, or the placeholder in a help text.
    rb"""\\*+["']?--?[a-z]|[|<>&]|[A-Z_]{0,30}(?:PASSWORD|PASS|TOKEN|KEY|SECRET|TEXT)(?![^\s\],])"""
)
_SETS_A_SECRET = re.compile(rb"(?i:(?:set|with)_?\w+|secret)|PASSWORD")
_OPENS_A_PAIR = re.compile(rb"""\(b?["']$""")
_PAIRED = re.compile(rb"""b?["'][^"'\n]*+["']\)""")
_WORD_WITH_DIGIT = re.compile(rb"""\\*+["'`]|(?=\S{0,12}\d)\S{6}""")


def read_field(data: bytes, trigger: Trigger) -> Span | None:
    ending = _NAME.match(data, trigger.start)
    joint = ending and _JOINT.match(data, ending.end())
    if not ending or not joint:
        return None
    beginning = _NAME_BEFORE.match(data[max(0, trigger.start - 100) : trigger.start][::-1])
    start = trigger.start - (beginning.end() if beginning else 0)
    name = data[start : ending.end()]
    role = role_of(name)
    if role is None:
        return None
    if joint["element"] or joint[0].startswith(b"</"):
        return read_element(data, joint.end(), role)
    field = Field(line_before(data, start), name, joint[0], role, joint["quote"] or b"")
    if role.is_certain and not _surely_gives_the_value(data, field, joint):
        field = field._replace(role=Role.LIKELY)
    if role is Role.VAGUE and (field.before.endswith((b"?", b"&")) or name.startswith(b"--")):
        field = field._replace(role=Role.LIKELY)  # Here a key may well look like a hash.
    return read_value(data, joint.end(), field)


def _surely_gives_the_value(data: bytes, field: Field, joint: re.Match[bytes]) -> bool:
    name, following = field.name, data[joint.end() : joint.end() + 2]
    if joint["neighbour"]:  # As in `getenv("TOKEN", "abc")` and `("password", "abc")`.
        return (
            _OPENS_A_PAIR.search(field.before) is not None
            and _PAIRED.match(data, joint.end()) is not None
        )
    if field.before.endswith(b":") and following.startswith(b"`"):
        return False  # A role in reStructuredText.
    if joint["argument"]:
        return _SETS_A_SECRET.fullmatch(name.rpartition(b".")[2]) is not None
    if joint["sentence"]:
        return name.lower() != b"token" and _WORD_WITH_DIGIT.match(data, joint.end()) is not None
    if joint["comparison"]:
        return field.role is Role.PASSWORD
    if name.lower() == b"pass":  # Also a verdict, a count and a statement.
        return field.joint == b"=" or following[:1] in b"\"'\\" or field.before.endswith(b" /")
    if name.upper() in (b"PWD", b"OLDPWD"):
        return b"/" not in following  # The working directory.
    return True


def read_flag(data: bytes, trigger: Trigger) -> Span | None:
    """`--password hunter2`, in a command line or a list of arguments."""
    flag = _FLAG.match(data, trigger.start, trigger.end)
    if not flag or _NO_ARGUMENT.match(data, flag.end()) or flag[1].startswith((b"no-", b"ask-")):
        return None
    role = role_of(flag[1])
    return role and read_argument(data, flag.end(), role)
