"""A server on the official SDK: `sdk_server.py JOURNAL [http]`.

Over HTTP it prints its port, and is started again whenever it dies. Under `/old/` it speaks only
the protocol of 2025, which has sessions.
"""

import json
import os
import socket
import sys

import anyio
import uvicorn
from mcp import MCPError, types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from mcp.server.subscriptions import InMemorySubscriptionBus, ListenHandler, ToolsListChanged
from starlette.responses import PlainTextResponse, RedirectResponse

SCHEMA = {
    "type": "object",
    "properties": {"text": {"type": "string", "minLength": 1}, "at": {"$ref": "#/$defs/Point"}},
    "$defs": {"Point": {"type": "array", "items": {"type": "number"}}},
    "additionalProperties": True,
    "x-vendor": 1,
}
USUAL = ["echo", "give", "refuse", "stall", "die", "pid", "headers", "set_extra", "dotted.name"]
extra, bus = [], InMemorySubscriptionBus()


def record(line):
    with open(sys.argv[1], "a") as journal:
        print(line, file=journal)


async def list_tools(ctx, params):
    start = int(params.cursor) if params and params.cursor else 0
    names = USUAL + extra
    if not start:
        record("list")
    return types.ListToolsResult(
        tools=[types.Tool(name=name, input_schema=SCHEMA) for name in names[start : start + 4]],
        next_cursor=str(start + 4) if start + 4 < len(names) else None,
    )


async def call_tool(ctx, params):
    name, arguments = params.name, params.arguments or {}
    record(name)
    answer = {"tool": name, **arguments}
    if name == "give":
        return types.CallToolResult.model_validate({"content": [], **arguments})
    if name == "refuse":
        raise MCPError(types.INVALID_PARAMS, arguments["text"])
    if name == "stall":
        try:
            await anyio.sleep_forever()
        finally:
            record("cancelled")
    if name == "die":
        os._exit(3)
    if name == "pid":
        answer = os.getpid()
    if name == "headers":
        answer = {**ctx.request.headers, "query": ctx.request.url.query}
    if name == "set_extra":
        extra[:] = arguments["names"]
        await bus.publish(ToolsListChanged())
        if ctx.session.protocol_version < "2026":
            await ctx.session.send_tool_list_changed()
    return types.CallToolResult(content=[types.TextContent(text=json.dumps(answer))])


server = Server(
    "test",
    on_list_tools=list_tools,
    on_call_tool=call_tool,
    on_subscriptions_listen=ListenHandler(bus),
    get_tool_input_schema=lambda name: SCHEMA,
)


async def over_stdio():
    async with stdio_server() as streams:
        await server.run(*streams, server.create_initialization_options())


def with_a_gateway(app):
    async def gateway(scope, receive, send):
        if scope["type"] != "http":
            return await app(scope, receive, send)
        _, kind, rest = scope["path"].split("/", 2)
        headers = dict(scope["headers"])
        answer = None
        if kind == "old" and headers.get(b"mcp-protocol-version", b"") >= b"2026":
            answer = PlainTextResponse("Unknown version.", 400)
        elif kind == "status" or (kind == "calls" and headers[b"mcp-method"] == b"tools/call"):
            answer = PlainTextResponse("No.", int(rest))
        elif kind == "moved":
            answer = RedirectResponse("../new/mcp")
        elif kind == "away":
            answer = RedirectResponse(f"http://127.0.0.1:{rest}")

        async def forward(message):  # Many servers say 400 of a session that they do not know.
            changed = rest == "400" and message.get("status") == 404
            await send({**message, "status": 400} if changed else message)

        return await (answer or app)({**scope, "path": "/mcp"}, receive, forward)

    return gateway


def over_http():
    listener = socket.create_server(("127.0.0.1", 0), backlog=512)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    config = uvicorn.Config(with_a_gateway(server.streamable_http_app()), log_level="critical")
    config.load()
    print(listener.getsockname()[1], flush=True)
    while os.fork():
        os.wait()
    uvicorn.Server(config).run([listener])


over_http() if sys.argv[2:] == ["http"] else anyio.run(over_stdio)
