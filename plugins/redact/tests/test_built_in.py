"""What `redact_secrets` masks and leaves alone. `«...»` marks what has to go."""

import base64
import json
import random
import re
import string

import pytest

from thena_redact import redact_secrets

MARKER = "[REDACTED]"


def drawn(size, alphabet=string.ascii_letters + string.digits):
    return "".join(random.Random(size).choices(alphabet, k=size))


def encoded(text):
    return base64.urlsafe_b64encode(text.encode()).decode().rstrip("=")


def pem(edge, kind="RSA PRIVATE KEY"):
    return f"-----{edge} {kind}-----"


HEX = "0123456789abcdef"
KEY = drawn(32)
JWT = ".".join([encoded('{"alg":"HS256"}'), encoded('{"sub":"ann"}'), drawn(43)])
BODY = "\n".join([drawn(64), drawn(65)[1:], drawn(22) + "=="])
UUID = "-".join(drawn(size, HEX) for size in (8, 4, 4, 4, 12))

VENDOR_KEYS = [
    *(prefix + drawn(40) for prefix in ["sk-", "sk-proj-", "sk-ant-api03-", "gsk_", "xai-", "hf_"]),
    *(prefix + drawn(36) for prefix in ["ghp_", "gho_", "ghs_", "github_pat_", "glpat-", "npm_"]),
    *(prefix + drawn(24) for prefix in ["sk_live_", "rk_test_", "whsec_", "xoxb-1-2-", "ya29."]),
    *(prefix + drawn(35) for prefix in ["AIza", "pypi-AgE", "dckr_pat_", "acme_live_", "acme_"]),
    "sk-" + "a" * 40,
    "ghp_" + "x" * 36,
    "AKIA" + drawn(16, string.ascii_uppercase + "234567"),
    f"SG.{drawn(22)}.{drawn(43)}",
    f"123456789:AA{drawn(33)}",
    JWT,
]

SECRETS = [
    *(f"I used «{key}». It failed." for key in VENDOR_KEYS),
    f"密钥“«{VENDOR_KEYS[0]}»” \x1b[1m«{JWT}»",
    # Headers
    "Authorization: Bearer «abc»\nAccept: */*",
    "authorization: «abc123»",
    f"Proxy-Authorization: Basic «{encoded('ann:hunter2')}»",
    'Authorization: Digest «username="ann", response="6629fae4"»\nHost: x',
    f"sent Bearer «{KEY}» and got 401",
    f"sent Basic «{encoded('ann:hunter2')}» and got 401",
    "curl -H 'X-Api-Key: «abc123»' -H \"Authorization: Token «abc»\" example.com",
    "Cookie: «theme=dark; sid=abc»\nHost: x",
    "{'Authorization': 'Bearer «abc»'}",
    f"[(b'x-api-key', b'«{KEY}»')]",
    # Connection strings and URLs
    "postgres://ann:«hunter2»@db.example.com:5432/shop",
    "redis://:«hunter2»@cache:6379, for ann@example.com",
    "mongodb+srv://ann:«p/w#@rd»@db/shop",
    "amqp://ann:«1234»@queue",
    f"https://«{KEY}»@example.com/repo.git",
    "ann:«hunter2»@tcp(db:3306)/shop",
    "jdbc:oracle:thin:ann/«hunter2»@db:1521",
    "Server=db;User Id=ann;Password=«two words»;Database=shop",
    "DRIVER={SQL};PWD=«{a;b}»;UID=ann",
    f"AccountName=shop;AccountKey=«{KEY}==»;EndpointSuffix=example.com",
    "https://example.com/?user=ann&access_token=«abc%2B1»&page=2",
    f"https://example.com/?key=«{drawn(32, HEX)}»",
    f"https://example.com/blob?sv=1&sig=«{KEY}%3D»",
    "next=%2Flogin%3Fpassword%3D«hunter2»%26user%3Dann",
    "user=ann&password=«hunter2»&keep=1",
    f"https://hooks.slack.com/services/«T000/B000/{drawn(24)}»",
    # JSON and reprs
    '{"user": "ann", "password": "«two words»"}',
    '{"apiKey":"«abc»","clientSecret":"«abc»","token":"«abc»"}',
    r'{"password": "«a\"b\\»", "user": "ann"}',
    '{"password":\n  "«abc»"}',
    '{"name": "DB_PASSWORD", "value": "«abc»"}',
    '{"user": "ann", "password": "«cut of»',
    r'got {"body": "{\"password\": \"«a\\\"b»\", \"user\": \"ann\"}"} back',
    r"{'password': '«it\'s»', 'user': 'ann'}",
    "{'password': \"«it's»\"}",
    r"{'env': 'PASSWORD=«abc»\nUSER=ann'}",
    "Login(user='ann', password='«abc»', api_key=b'«abc»')",
    "Login(user=ann, password=«swordfish»)",
    "Login(token=SecretStr('«abc»'))",
    '{password: "«abc»", :secret => "«abc»"}',
    "{'password': «hunter2», 'user': ann}",
    '{"password": "«token 123»", "pwd": "«$ABC123»"}',
    'get(url, auth=("ann", "«hunter2»"))',
    '{"auth": ["ann", "«hunter2»"]}',
    "sent 'Bearer «my-token»' and Bearer «abcdef»",
    # YAML, env and ini files
    "password: «the quick brown fox»",
    "db:\n  password: «correct horse battery»  # rotate\n  user: ann",
    "password: '«it is a secret»'",
    "secret: |\n  «one\n  two»\nuser: ann",
    "api_keys:\n  - «one\n  - two»\nuser: ann",
    "- name: API_TOKEN\n  value: «abc»",
    'DB_PASSWORD=«p@$$"w(0)rd\\n!»\nDB_USER=ann',
    "POSTGRES_PASSWORD=«password»",
    "DB_PASS=«two words»\nDB_USER=ann",
    'export SECRET_KEY_BASE="«two\nlines»"\nA=1',
    "[default]\naws_secret_access_key = «abc/def+1»\nregion = eu",
    "password = «swordfish»",
    "config.password=«swordfish»",
    "spring.datasource.password=«Tr0ub(4)dor»",
    f"STRIPE_KEY=«{KEY}»",
    f"API_KEY=«{UUID}»",
    "level=info token=«abc123» user=ann",
    "пароль: password=«пароль» 🙂",
    # Command lines
    "deploy --password «hunter2» --api-key=«abc» --token '«a b»' --verbose",
    "PGPASSWORD=«hunter2» /usr/bin/psql -h db",
    "mysql -u ann -p«hunter2» shop",
    "sshpass -p «hunter2» ssh -p 22 host",
    "docker login -u ann -p «hunter2» example.com",
    "redis-cli -a «hunter2» ping",
    "curl -u ann:«hunter2» example.com",
    "curl --user 'ann:«two words»' example.com",
    '["deploy", "--password", "«hunter2»", "--verbose"]',
    '["mysql", "-p«hunter2»", "shop"]',
    '["curl", "-u", "ann:«hunter2»"]',
    "machine example.com login ann password «hunter2»",
    # XML
    "<user>ann</user><password>«two words»</password>",
    '<wsse:Password Type="text">«abc»</wsse:Password>',
    "<secret><![CDATA[«a&b»]]></secret>",
    '<login user="ann" password="«abc»"/>',
    '<add key="ApiKey" value="«abc»"/>',
    '<property name="password">«abc»</property>',
    "<key>Password</key>\n<string>«abc»</string>",
    # Code and prose that do hold one
    'api_key: str = "«abc»"',
    'os.environ["API_KEY"] = "«abc»"',
    'login.setPassword("«abc»")',
    'os.getenv("DB_PASSWORD", "«abc»")',
    "Connect-Server -User ann -Password «hunter2»",
    f"Authorization: «sso-key {KEY}»",
    "CREATE USER ann IDENTIFIED BY '«abc»'",
    "ALTER ROLE ann WITH PASSWORD '«abc»'",
    "My password is «hunter2» now",
    "**API key:** «abc123»",
    # Private keys
    f"{pem('BEGIN')}\n«{BODY}»\n{pem('END')}\ndone",
    f"{pem('BEGIN', 'OPENSSH PRIVATE KEY')}\n«{BODY}»\n... (cut)",
    f"{pem('BEGIN', 'PRIVATE KEY')}\n«{BODY[:70]}»",
    f"{pem('BEGIN')}\n«Proc-Type: 4,ENCRYPTED\nDEK-Info: AES-128-CBC,00\n\n{BODY}»",
    f"$ tail id\n«{BODY}»\n{pem('END')}",
    repr(f"{pem('BEGIN')}\n«{BODY}»\n{pem('END')}"),
]

HARMLESS = [
    "The password must be long. Keep the token secret, and the API key too.",
    "Basic usage needs Bearer authentication: the bearer of a Bearer token gets in.",
    "password: The password to log in with.",
    "password = input()",
    'password = getpass.getpass("Password: ")\nname = "ann"',
    'print("token=" + token + "!")',
    "def login(token: str, password: SecretStr | None = None, api_key=None): ...",
    'Client(api_key=os.environ["X"], token=token, password=self.password)',
    "self.password = password",
    "token = tokens[0]\ntoken = first\nif not token:\n    return",
    "if token == 'name' or token: continue",
    'max_tokens=100, input_tokens: 5, {"max_tokens": 100, "tokens": ["a", "b"]}',
    '{"eos_token": "</s>", "token_type": "bearer", "has_password": true, "password": null}',
    '{"password": {"type": "string"}, "required": ["password", "email"]}',
    '{"a": "password=", "b": "c", "token": "", "pass": 3}',
    "API_KEY=${API_KEY}\nTOKEN=$TOKEN\nSECRET=\nPWD=/home/ann\npassword: {{ vault.db }}",
    'f"Authorization: Bearer {token}" or "postgres://{user}:{password}@db"',
    "usage: login --password PASSWORD --token <token> --password-stdin",
    "password_file=/run/secrets/db secret_name=shop",
    "mkdir -p build && docker run -u 1000:1000 -p 80:80 image",
    "http://localhost:8080/users?email=ann@example.com and ssh://git@example.com:22/a",
    "sk-learn-is-not-its-real-name, task-management-for-everyone, hf_hub_download_with_retries",
    f"commit {drawn(40, HEX)} sha256:{drawn(64, HEX)} id={UUID}",
    f'{{"key": "{drawn(64, HEX)}", "idempotency_key": "{UUID}"}}',
    '{"key": "reports/2024/01/15/summary.csv"}',
    f"{pem('BEGIN', 'PUBLIC KEY')}\n{BODY}\n{pem('END', 'PUBLIC KEY')}",
    f"A key starts with {pem('BEGIN')} and ends with {pem('END')}.",
    "data:application/json;base64," + encoded('{"version":3,"sources":[]}'),
    f"call_{drawn(40)} toolu_01{drawn(22)} chatcmpl-{drawn(29)} resp_{drawn(48, HEX)}",
    "{'Authorization': auth, 'token': token}",
    "",
]


def plain(case):
    return case.replace("«", "").replace("»", "")


def shown(case):
    return re.sub("«.*?»", MARKER, case, flags=re.DOTALL)


def numbered(cases):
    return pytest.mark.parametrize("case", cases, ids=map(str, range(len(cases))))


@numbered(SECRETS)
def test_masks_the_secret_and_nothing_else(case):
    assert redact_secrets(plain(case)) == shown(case)


@numbered(HARMLESS)
def test_leaves_alone(case):
    assert redact_secrets(case) == case


@pytest.mark.parametrize("ensure_ascii", [True, False])
def test_a_text_is_masked_alike_at_any_depth_of_json(ensure_ascii):
    for case in SECRETS + HARMLESS:
        text, expected = plain(case), shown(case)
        for _ in range(4):
            text = json.dumps({"body": text}, ensure_ascii=ensure_ascii)
            expected = json.dumps({"body": expected}, ensure_ascii=ensure_ascii)
            assert redact_secrets(text) == expected


@pytest.mark.parametrize(
    ("value", "expected"),
    [
        (1234, MARKER),
        (-1.5e30, MARKER),
        (["a", 2, ["]"], None], [MARKER, MARKER, [MARKER], None]),
        ({"old": "a", "new": {"pin": 1}}, {"old": MARKER, "new": {"pin": MARKER}}),
        ([None, "a"], [None, MARKER]),
        ([], []),
        (True, True),
    ],
)
@pytest.mark.parametrize("indent", [None, 2])
def test_numbers_lists_and_objects_keep_their_shape(value, expected, indent):
    text = json.dumps({"password": value, "user": "ann"}, indent=indent)
    assert json.loads(redact_secrets(text)) == {"password": expected, "user": "ann"}
    inner = json.loads(redact_secrets(json.dumps([text])))[0]
    assert json.loads(inner) == {"password": expected, "user": "ann"}


@pytest.mark.parametrize("value", [1234, ["a", "b"], {"a": 1}, 'a"b'])
def test_json_in_a_log_line_stays_valid(value):
    line = "INFO " + json.dumps({"body": json.dumps({"token": value, "n": 1})})
    body = json.loads(redact_secrets(line).removeprefix("INFO "))["body"]
    assert json.loads(body) == {"token": MARKER, "n": 1}


@pytest.mark.parametrize("ending", [[pem("END")], []])
@pytest.mark.parametrize("write", [json.dumps, repr])
def test_a_private_key_with_a_string_for_each_line(write, ending):
    lines = BODY.splitlines()[:2]
    once = redact_secrets(write([f"{line}\n" for line in [pem("BEGIN"), *lines, *ending]]))
    assert pem("BEGIN") in once
    assert not any(line[:8] in once or line[-8:] in once for line in lines)


def test_sees_through_the_escapes_of_other_encoders():
    text = r'{"a": "password\u003dabc", "b": "redis:\/\/ann:abc@db"}'
    assert json.loads(redact_secrets(text)) == {
        "a": f"password={MARKER}",
        "b": f"redis://ann:{MARKER}@db",
    }


@pytest.mark.parametrize("odd", ["\ud800", "\udfff\ud800", "🙂é中", "\x00", "İſ"])
def test_any_unicode_keeps_its_place(odd):
    text = f"{odd} password='{odd}' {odd}{VENDOR_KEYS[0]} {odd}"
    expected = f"{odd} password='{MARKER}' {odd}{MARKER} {odd}"
    assert redact_secrets(text) == expected
    as_json = json.dumps([text], ensure_ascii=False)
    assert json.loads(redact_secrets(as_json)) == [expected]


FRAGMENTS = [
    *"\"'\\\n\t ,;:=&@{}[]()<>/-é\ud800",
    *["password", "token", "key", "Bearer ", "://", "\\n", '\\"', "abc", "12", MARKER, ": ", '="'],
    *["--token", "curl -u", "mysql", "-p", "value", "Cookie", KEY, JWT, pem("BEGIN"), pem("END")],
]


def jumble(rng):
    def piece():
        if rng.random() < 0.8:
            return rng.choice(FRAGMENTS)
        case = plain(rng.choice(SECRETS + HARMLESS))
        return case[rng.randrange(len(case) + 1) :][: rng.randrange(80)]

    return "".join(piece() for _ in range(rng.randrange(12)))


def jumbled_data(rng, depth=0):
    kind = rng.randrange(6 if depth < 3 else 3)
    if kind < 3:
        return jumble(rng) if kind else rng.choice([1234, -0.5, None, True, "--token", "-p"])
    items = [jumbled_data(rng, depth + 1) for _ in range(rng.randrange(4))]
    if kind == 3:
        return items
    fields = {rng.choice(["password", "key", "value", jumble(rng)]): item for item in items}
    return fields if kind == 4 else Inner(json.dumps(fields))


class Inner(str):
    """JSON in a string."""


def test_masking_twice_changes_nothing():
    rng = random.Random(1)
    for _ in range(3000):
        once = redact_secrets(jumble(rng))
        assert redact_secrets(once) == once


def test_any_json_stays_valid():
    rng = random.Random(2)
    for _ in range(1500):
        data = [jumbled_data(rng)]
        text = json.dumps(data, ensure_ascii=rng.random() < 0.5, indent=rng.choice([None, 1]))
        once = redact_secrets(text)
        parsed = json.loads(once)
        assert redact_secrets(once) == once
        if isinstance(data[0], Inner):
            assert isinstance(json.loads(parsed[0]), dict)


def test_every_one_of_very_many_secrets_is_masked():
    assert redact_secrets("token=abc1 " * 5000) == f"token={MARKER} " * 5000
