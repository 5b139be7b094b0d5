"""Measures speed in CPU time: python plugins/redact/tests/measure_speed.py"""

import json
import sysconfig
import time
from pathlib import Path

from thena_redact import Redact, redact_secrets

# Repeated, each is a text of nothing but matches or near-matches.
HOSTILE = [
    *["token=a1b2 ", "token=", "token=a(", 'token="', 'token=\\"', "token: [", '"token":{', "key"],
    *["password: |\n", "<token>", "key=aaaa.bbbb.cccc.dddd.", "sk-", "sk-is-not-", "eyJaaaaaaa-"],
    *["://a:", "a:b@tcp(", "Bearer ", "Basic aaaa", " -p", "curl -u ", "--token ", "\\", "\\u0041"],
    *["-----BEGIN PRIVATE KEY-----", "-----END PRIVATE KEY-----\n", "Cookie: a=b; "],
]


def seconds(function, text, calls=1, rounds=3):
    def once():
        start = time.process_time()
        for _ in range(calls):
            function(text)
        return (time.process_time() - start) / calls

    return min(once() for _ in range(rounds))


def speed(text, function=redact_secrets, rounds=7):
    return len(text.encode()) / 1e6 / seconds(function, text, rounds=rounds)


def main():
    short = "Read the file src/main.py and say what it does now"
    print(f"first call: {seconds(redact_secrets, short, rounds=1) * 1e3:.0f} ms")
    print(f"first secret: {seconds(redact_secrets, 'token=a1b2', rounds=1) * 1e3:.0f} ms more")
    print(f"50 characters: {seconds(Redact().thena_redact, short, 50_000) * 1e6:.1f} us")

    from pydoc_data.topics import topics

    library = Path(sysconfig.get_path("stdlib"))
    files = [path.read_text(encoding="utf-8") for path in sorted(library.glob("*.py"))]
    source = "".join(files)
    prose = "".join(topics.values()).encode("ascii", "ignore").decode()
    cyrillic = {ord("a") + index: 0x430 + index for index in range(13)}
    texts = {
        "English prose": prose,
        "prose, not ASCII": prose.translate(cyrillic) + "中文🙂",
        "prose with a secret at its end": prose + " token=a1b2",
        "Python source, as one text": source,
        "JSON": json.dumps([{"line": line} for line in prose.splitlines()]),
        "Python source in JSON": json.dumps({"result": source}),
    }
    for name, text in texts.items():
        print(f"{name}: {speed(text):.0f} MB/s")
    each_file = sum(seconds(redact_secrets, text) for text in files)
    print(f"Python source, file by file: {len(source.encode()) / 1e6 / each_file:.0f} MB/s")
    listed = Redact(values=[f"value/{index} of ten" for index in range(10)])
    print(f"English prose, with 10 values: {speed(prose, listed.thena_redact):.0f} MB/s")

    speeds = {
        piece: [speed(piece * (size // len(piece)), rounds=1) for size in (30_000, 240_000)]
        for piece in HOSTILE
    }
    slowest = min(speeds, key=lambda piece: speeds[piece][1])
    print(f"slowest hostile text, {slowest!r}: {speeds[slowest][1]:.2f} MB/s")
    worst = max(small / large for small, large in speeds.values())
    print(f"8 times the hostile text takes at most {8 * worst:.1f} times as long")


if __name__ == "__main__":
    main()
