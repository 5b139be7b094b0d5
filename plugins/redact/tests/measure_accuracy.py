"""Measures misses and false alarms on other people's material. Needs Debian on x86-64, and pip.

    python plugins/redact/tests/measure_accuracy.py FOLDER tuning|held-out [--show]

FOLDER, outside the repository, gets the downloads. `--show` prints each miss and alarm.
"""

import argparse
import hashlib
import json
import re
import subprocess
import sysconfig
import warnings
from collections import Counter
from pathlib import Path
from zipfile import ZipFile

from thena_redact import redact_secrets

MARKER = "[REDACTED]"
SCANNER = "kingfisher-bin==1.112.0"
DOCS = "python3.11-doc"
POSIX_CLASSES = {
    "alnum": "A-Za-z0-9",
    "alpha": "A-Za-z",
    "digit": "0-9",
    "xdigit": "0-9A-Fa-f",
    "space": r"\s",
}


def part_of(name):
    return "tuning" if hashlib.sha256(name.encode()).digest()[0] % 2 else "held-out"


def run(*command, cwd):
    return subprocess.run(command, cwd=cwd, check=True, capture_output=True).stdout


def scanner_rules(folder):
    program = folder / "kingfisher/bin/kingfisher"
    if not program.exists():
        run("pip", "download", "--no-deps", SCANNER, cwd=folder)
        with ZipFile(next(folder.glob("kingfisher_bin-*.whl"))) as wheel:
            wheel.extract("kingfisher/bin/kingfisher", folder)
        program.chmod(0o755)
    listing = run(program, "--no-update-check", "rules", "list", "--format", "json", cwd=folder)
    return json.loads(listing)


def secret_in(example, pattern):
    """What the rule itself captures, if Python can read the rule."""
    pattern = re.sub(r"\[:(\w+):\]", lambda name: POSIX_CLASSES.get(name[1], name[0]), pattern)
    try:
        with warnings.catch_warnings(action="ignore"):
            found = re.search(pattern, example)
    except re.error:
        return None
    if not found:
        return None
    return found.groupdict().get("TOKEN") or next(filter(None, found.groups()), found[0])


def outcome(example, secret):
    shown = redact_secrets(example)
    if shown.count(secret) >= example.count(secret):
        return "missed"
    elsewhere = example.replace(secret, "\0")
    stretches = (secret[at : at + 8] for at in range(len(secret) - 7))
    is_left = any(each in shown and each not in elsewhere for each in stretches)
    return "masked in part" if is_left else "masked whole"


def measure_misses(folder, part, show):
    counts, vendors = Counter(), set()
    for rule in scanner_rules(folder):
        vendor = rule["id"].split(".")[1]
        if part_of(vendor) != part or not rule["visible"]:  # Hidden rules find user names and ids.
            continue
        vendors.add(vendor)
        for example in rule["examples"]:
            secret = secret_in(example, rule["pattern"])
            if not secret:
                counts["left out", "rule not readable"] += 1
                continue
            result = outcome(example, secret)
            counts["alone" if example.strip() == secret else "in context", result] += 1
            if show and result != "masked whole":
                at = max(0, example.find(secret) - 50)
                print(result, rule["id"], repr(redact_secrets(example)[at : at + 110]))
    print(f"{len(vendors)} vendors")
    for (setting, result), count in sorted(counts.items()):
        print(f"{setting}, {result}: {count}")


def ordinary_files(folder):
    docs = folder / "docs"
    if not docs.exists():
        run("apt-get", "download", DOCS, cwd=folder)
        run("dpkg", "-x", next(folder.glob(f"{DOCS}_*.deb")), docs, cwd=folder)
    library = Path(sysconfig.get_path("stdlib"))
    skipped = {"site-packages", "test", "tests", "idle_test"}  # Tests hold real private keys.
    return {
        "source": {
            str(path.relative_to(library)): path
            for path in sorted(library.rglob("*.py"))
            if skipped.isdisjoint(path.relative_to(library).parts)
        },
        "docs": {str(path.relative_to(docs)): path for path in sorted(docs.rglob("*.rst.txt"))},
    }


def measure_alarms(folder, part, show):
    for kind, files in ordinary_files(folder).items():
        size = lines = alarms = 0
        for name, path in files.items():
            if part_of(name) != part:
                continue
            text = path.read_text(encoding="utf-8", errors="replace")
            shown = redact_secrets(text)
            size, lines = size + len(text.encode()), lines + text.count("\n")
            alarms += shown.count(MARKER)
            if show and shown != text:
                kept = set(shown.splitlines())
                for line in [line for line in text.splitlines() if line not in kept][:12]:
                    print(path.name, repr(line.strip()[:110]))
        print(f"{kind}: {alarms} alarms in {lines} lines, {size / 1e6:.1f} MB")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("part", choices=["tuning", "held-out"])
    parser.add_argument("--show", action="store_true")
    given = parser.parse_args()
    given.folder.mkdir(parents=True, exist_ok=True)
    measure_misses(given.folder.resolve(), given.part, given.show)
    measure_alarms(given.folder.resolve(), given.part, given.show)
