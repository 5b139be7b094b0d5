"""Tells `password = input()` from `password = hunter2`."""

import re

from thena_redact._looks import is_random
from thena_redact._names import Role, snake_case

_KEYWORD = re.compile(
    rb"(?:(?i:none|null|nil|undefined|true|false|(?:yes|no)(?! \w))|str|[Ss]tring|&str|bytes"
    rb"|int|bool|boolean|number|float|dict|list|[Aa]ny|object"
    rb"|await|new|lambda|function|not|yield|return|raise|continue|break)"
    rb"(?:$|[,;](?!\w++(?![=:]))|[\s)\]}|\\\"'`]|\.(?!\w))"
)
_PATH = rb"[$@&*!]?[A-Za-z_]\w*+(?:(?:\??\.|::|->)[A-Za-z_]\w*+)*+"
_CALL = re.compile(
    rb"[(\[]*+(%s)!?[(\[<](?:$|[\"'(\[{ \\]|[\w.*:$&+-]*+(?:[)\]>](?!\w)|[, (\[\"'=]))" % _PATH
)
_BRACKET = re.compile(rb"[(\[{](?:$|[\s)\]}(\[{]|[\w.]++[, ])")
_VARIABLE = re.compile(rb"(%s)(?:$|(?=[\s,;:)\]}\\\"'`]))(.*)" % _PATH)
_KNOWN_OBJECT = re.compile(
    rb"\$?(?:self|cls|this|os|env|process|settings|config|cfg|args|opts|options|var|secrets|"
    rb"request|req)(?:\.|->)"
)
_OPERATOR = re.compile(rb" (?:if|or|and|\|\|?|&&|\?\??|[+%*=-]) ")
_TYPE = re.compile(rb"(?:[A-Z][a-z]+)*(?:Str|String|Bytes|Type|Token|Key|Credentials?|Cookie)$")
_CONDITION = re.compile(rb"\s*(?:if|elif|while|for|with|class|def|case) [^:=\"']*$|.*lambda $")
_SYNONYMS = {"pw": "password", "pwd": "password", "passwd": "password", "tok": "token"}


def is_code(before: bytes, name: bytes, joint: bytes, rest: bytes, role: Role) -> bool:
    """Whether `rest`, the line from an unquoted value on, is an expression or a type."""
    if _KEYWORD.match(rest) or _BRACKET.match(rest):
        return True
    if call := _CALL.match(rest):
        return not is_random(call[1]) or _KNOWN_OBJECT.match(rest) is not None
    variable = _VARIABLE.match(rest)
    if not variable:
        return rest[:1].isdigit() and len(rest.split()[0]) < 4 and role is Role.TOKEN
    value, after = variable.groups()
    if _KNOWN_OBJECT.match(value):
        return True
    if is_random(value):
        return False
    is_in_a_dict = joint.startswith((b"'", b'"')) and after[:1] in (b",", b"}")
    is_numbered = value[-1:].isdigit()
    is_an_attribute = name.startswith((b"self.", b"cls.", b"this."))
    if (is_in_a_dict and not is_numbered) or is_an_attribute or _OPERATOR.match(after):
        return True
    if b":" in joint and b"=" not in joint and (_TYPE.match(value) or _CONDITION.match(before)):
        return True
    spaced = joint.startswith(b" ") and b"=" in joint
    among_arguments = after[:1] in (b",", b")", b"}") or after == b";"
    if not (spaced or among_arguments):
        return False
    if _last_word(value) == _last_word(name):
        return True
    return not is_numbered and (b"." in value or (spaced and name == b"token"))


def _last_word(name: bytes) -> str:
    word = snake_case(name).rpartition("_")[2]
    return _SYNONYMS.get(word, word)
