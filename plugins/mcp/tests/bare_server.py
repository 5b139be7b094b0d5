"""A server of 2025 that starts at once and has bad habits: `bare_server.py JOURNAL [HABIT...]`."""

import json
import os
import signal
import subprocess
import sys
import time

journal, *habits = sys.argv[1:]
names = json.loads(os.environ.get("TOOLS", '["echo", "env", "die", "stall", "set_tools", "big"]'))


def record(line):
    with open(journal, "a") as file:
        print(line, file=file)


def send(**message):
    print(json.dumps({"jsonrpc": "2.0", **message}), flush=True)


def listing(cursor):
    record("list")
    more = {"nextCursor": "again"} if "circle" in habits else {}
    more |= {"nextCursor": str(int(cursor or 0) + 1)} if "endless" in habits else {}
    return {"tools": [{"name": n, "inputSchema": {"type": "object"}} for n in names], **more}


def call(name, arguments):
    record(name)
    if "noisy" in habits:
        sys.stderr.write("x" * 5_000_000)
        print("Not JSON.")
    if "garbled" in habits:  # The SDK logs a warning about it.
        send(method="notifications/message", params={"level": 5})
    if name == "die":
        print("Out of luck.", file=sys.stderr, flush=True)
        os._exit(3)
    if name == "set_tools":
        names[:] = arguments["names"]
        send(method="notifications/tools/list_changed")
    answer = dict(os.environ, cwd=os.getcwd()) if name == "env" else {"tool": name, **arguments}
    letter = chr(arguments.get("code", ord("x")))
    text = letter * arguments["size"] if name == "big" else json.dumps(answer)
    return {"content": [{"type": "text", "text": text}]}


if "stubborn" in habits:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # Its child inherits that.
record(f"pid {os.getpid()}")
if "parent" in habits:
    record(f"pid {subprocess.Popen(['sleep', '100'], stdin=subprocess.DEVNULL).pid}")
for line in () if "mute" in habits else sys.stdin:
    request = json.loads(line)
    method, params = request.get("method"), request.get("params", {})
    if method == "initialize":
        about = {"capabilities": {"tools": {}}, "serverInfo": {"name": "bare", "version": "1"}}
        send(id=request["id"], result={"protocolVersion": "2025-06-18", **about})
    elif method == "tools/list":
        send(id=request["id"], result=listing(params.get("cursor")))
    elif method == "tools/call":
        result = call(params["name"], params["arguments"])
        if params["name"] != "stall":
            send(id=request["id"], result=result)
    elif method == "notifications/cancelled":
        record("cancelled")
    elif "id" in request:
        if "strict" in habits:
            sys.exit("Expected initialize.")
        send(id=request["id"], error={"code": -32601, "message": "Method not found"})
record("input closed")
if "stubborn" in habits or "mute" in habits:
    time.sleep(100)
