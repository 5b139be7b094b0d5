import asyncio
import email.utils
import json
import ssl
import time
import traceback

import attrs
import pytest
import trustme
from aiohttp import web
from aiohttp.test_utils import TestServer
from hypothesis import given, settings
from hypothesis import strategies as st
from kit import run
from standin import closed_port

from thena_core import Agent, ConfigError, Message, Reply, Resources, Thena
from thena_http import Client, Http, HttpError, HttpProvider
from thena_http.testing import Server, chunks, drop, sse, stall, status

OK = {"text": "ok"}
KEY = "k3y-" + "x" * 20


class Collect(list):
    feed = list.append

    def finish(self, whole):
        return self


async def post(url, *, headers=None, body=None, retries_seen=None, **settings):
    client = Client(url, headers=headers, http=Http(**{"backoff": 0, **settings}))
    async with Resources() as resources:
        on_retry = None if retries_seen is None else lambda **notes: retries_seen.append(notes)
        return await client.post("x", body or {}, resources, reader=Collect, on_retry=on_retry)


@attrs.frozen(eq=False, repr=False)
class Plain(HttpProvider):
    name = "plain"

    async def chat(self, request):
        answer = await self.client.post("chat", {}, request.resources, on_retry=request.on_retry)
        return Reply(message=Message(role="assistant", content=answer["text"]))


@pytest.mark.parametrize("code", [408, 425, 429, 500, 502, 503, 529])
async def test_passing_faults_are_retried(code):
    async with Server(status(code), OK) as server:
        assert await post(server.url) == [OK]


@pytest.mark.parametrize(
    ("code", "body"),
    [(400, None), (401, None), (404, None), (429, {"error": {"code": "insufficient_quota"}})],
)
async def test_other_faults_are_not(code, body):
    async with Server(status(code, body), OK) as server:
        with pytest.raises(HttpError) as caught:
            await post(server.url)
    assert (caught.value.status, caught.value.retryable, len(server.requests)) == (code, False, 1)


async def test_retries_are_bounded_and_back_off_with_jitter():
    seen = []
    async with Server(*[status(503) for _ in range(4)]) as server:
        with pytest.raises(HttpError, match="503: no. Tried 4 times") as caught:
            await post(server.url, backoff=0.02, retries_seen=seen)
    assert caught.value.retryable
    assert [notes["attempt"] for notes in seen] == [2, 3, 4]
    assert all(0.01 * 2**n <= notes["wait"] <= 0.02 * 2**n for n, notes in enumerate(seen))


@pytest.mark.parametrize("header", [{"retry_after": "0.05"}, {"retry_after_ms": "50"}])
async def test_retry_after_sets_the_wait(header):
    seen = []
    async with Server(status(429, **header), status(429, retry_after="soon"), OK) as server:
        await post(server.url, retries_seen=seen)
    assert [notes["wait"] for notes in seen] == [0.05, 0]


@pytest.mark.parametrize(
    "after", [lambda: "3600", lambda: email.utils.formatdate(time.time() + 3600)]
)
async def test_a_wait_beyond_reason_fails_at_once(after):
    async with Server(status(429, retry_after=after())) as server:
        with pytest.raises(HttpError, match=r"a wait of 3\d\d\d s"):
            await post(server.url)


async def test_attempts_are_noted_on_the_node_and_the_wait_can_be_cancelled():
    async with Server(status(429, retry_after="59")) as server:
        helper = Agent("a", provider=Plain("m", base_url=server.url))
        async with Thena(helper, redact=False) as app:
            running = app.start("go")
            async for event in running.events():
                if event.phase == "note":
                    noted = event
                    running.cancel()
    assert (noted.kind, noted.notes["attempt"], noted.notes["wait"]) == ("chat", 2, 59)
    assert (await running).status == "cancelled"


async def test_a_closed_keep_alive_connection_is_retried_without_a_wait():
    seen = []
    async with Server(drop, OK) as server:
        assert await post(server.url, backoff=50, retries_seen=seen) == [OK]
    assert seen[0]["wait"] == 0


@pytest.mark.parametrize(
    "cut",
    [
        sse({"n": 1}, done=False, then=drop),
        chunks('data: {"n": 1}\n\ndata: {"n'),
        chunks('{"n": ', kind="application/json"),
        sse({"n": 1}, {"error": {"code": 502, "message": "upstream"}}),
        sse({"error": {"type": "overloaded_error"}}),
        sse({"n": 1}, {"object": "error", "message": "engine dead", "code": 500}),
        chunks('event: error\ndata: {"type": "server_error"}\n\ndata: [DONE]\n\n'),
        chunks("event: error\ndata: upstream went away\n\ndata: [DONE]\n\n"),
    ],
)
async def test_an_answer_that_breaks_starts_over(cut):
    async with Server(cut, sse(OK)) as server:
        assert await post(server.url) == [OK]


@pytest.mark.parametrize(
    "error", [{"code": 400}, {"type": "invalid_request_error"}, {"code": "odd"}]
)
async def test_an_error_inside_a_200_is_retried_only_by_its_own_code(error):
    async with Server(sse({"error": {"message": "wrong", **error}})) as server:
        with pytest.raises(HttpError, match="wrong") as caught:
            await post(server.url)
    assert not caught.value.retryable


@pytest.mark.parametrize("silent", [stall, sse(OK, done=False, then=stall)])
async def test_silence_times_out(silent):
    async with Server(silent) as server:
        with pytest.raises(HttpError, match="silence_timeout") as caught:
            await post(server.url, silence_timeout=0.05, retries=0)
    assert caught.value.retryable
    assert Http().silence_timeout and Http().connect_timeout


async def test_a_server_that_never_reads_the_request_or_shakes_hands_times_out():
    held = []
    async with await asyncio.start_server(
        lambda _, writer: held.append(writer), "127.0.0.1"
    ) as server:
        address = f"127.0.0.1:{server.sockets[0].getsockname()[1]}"
        with pytest.raises(HttpError, match="connect_timeout"):
            await post(f"https://{address}", connect_timeout=0.05, retries=0)
        with pytest.raises(HttpError, match="silence_timeout"):
            await post(
                f"http://{address}", body={"a": "x" * 30_000_000}, silence_timeout=0.2, retries=0
            )
        for writer in held:
            writer.transport.abort()


async def test_a_slow_answer_is_no_timeout_while_it_keeps_coming():
    async with Server(chunks(*[": ping\n\n", 0.05] * 30, "data: {}\n\n")) as server:
        assert await post(server.url, silence_timeout=1, retries=0) == [{}]


async def test_a_stream_left_open_after_done_is_over():
    async with Server(sse(OK, then=stall)) as server:
        assert await post(server.url) == [OK]


async def test_server_events_are_read_as_the_standard_says():
    stream = '\ufeffdata:{"a":1}\r\n\r\n:\n: ping\n\n'
    stream += 'event: x\nid: 1\ndata: {"b":\rdata: "é\u2028"}\r\rdata:\n\ndata: {}'
    pieces = [piece for byte in stream.encode() for piece in (bytes([byte]), 0.001)]
    async with Server(
        chunks(*pieces), chunks(stream, kind="Text/Event-Stream; charset=utf-8")
    ) as server:
        assert await post(server.url) == await post(server.url) == [{"a": 1}, {"b": "é\u2028"}, {}]


@settings(max_examples=25)
@given(
    st.lists(st.text(), min_size=1, max_size=4),
    st.sampled_from(["\n", "\r\n", "\r"]),
    st.integers(3, 40),
    st.booleans(),
)
def test_documents_survive_any_splitting(texts, end, size, as_events):
    documents = [{"text": text} for text in texts]
    lines = [json.dumps(document, ensure_ascii=False) + end for document in documents]
    body = "".join(f"data: {line}{end}" if as_events else line for line in lines).encode()
    pieces = [piece for at in range(0, len(body), size) for piece in (body[at : at + size], 0.0001)]

    async def read():
        async with Server(
            chunks(*pieces, kind="text/event-stream" if as_events else "application/x-ndjson")
        ) as server:
            return await post(server.url)

    assert asyncio.run(read()) == documents


async def test_a_two_megabyte_line_is_read_and_a_reply_past_the_cap_is_refused():
    big = {"text": "x" * 2_000_000}
    async with Server(sse(big), chunks("data: " + "x" * 2_000_000, then=stall)) as server:
        assert await post(server.url, body=big) == [big]
        with pytest.raises(HttpError, match="more than 1,000,000 bytes"):
            await post(server.url, max_reply_bytes=1_000_000)


async def test_a_refusal_in_the_middle_of_an_upload_spoils_no_later_request():
    async def refuse_large(request):
        if request.content_length > 1000:
            return status(413)
        return web.json_response(await request.json())

    app = web.Application()
    app.router.add_post("/x", refuse_large)
    async with TestServer(app) as server, Resources() as resources:
        client = Client(str(server.make_url("")), http=Http(retries=0))
        with pytest.raises(HttpError, match="413"):
            await client.post("x", {"text": "x" * 30_000_000}, resources)
        assert await client.post("x", OK, resources) == OK


@pytest.mark.parametrize(
    ("code", "lead"), [(502, "answered 502"), (200, "answered 200, but not with JSON")]
)
async def test_an_html_page_is_an_error_with_its_status_and_stays_text(code, lead):
    page = "<html><title>Bad\x1b[2J gateway</title>" + "<p>x</p>" * 50_000
    async with Server(web.Response(status=code, text=page, content_type="text/html")) as server:
        with pytest.raises(HttpError, match=f"{lead}: Bad.2J gateway") as caught:
            await post(server.url, retries=0)
    assert caught.value.status == code
    assert len(str(caught.value)) < 1000


@pytest.mark.parametrize(
    "body",
    [
        {"error": "why"},
        [{"error": {"message": "why"}}],
        {"detail": "why"},
        {"error": {"message": "x", "metadata": {"raw": "why"}}},
    ],
)
async def test_each_servers_way_of_giving_a_cause_is_read(body):
    async with Server(status(400, body)) as server:
        with pytest.raises(HttpError, match="why$"):
            await post(server.url)


async def test_redirects_are_followed_only_within_the_origin():
    async with (
        Server(OK) as other,
        Server(status(307, location="/y"), OK, status(307, location=other.url)) as server,
    ):
        assert await post(server.url, headers={"api-key": KEY}) == [OK]
        assert (server.requests[1].path, server.requests[1].headers["api-key"]) == ("/y", KEY)
        with pytest.raises(HttpError, match="put it in base_url"):
            await post(server.url, headers={"api-key": KEY})
        assert not other.requests
        server.answers = [status(308, location="/x") for _ in range(6)]
        with pytest.raises(HttpError, match="redirected more than"):
            await post(server.url)


async def test_keys_appear_in_no_repr_error_or_event():
    echo = {"error": {"message": f"bad {KEY}, query-secret, header-secret"}}
    async with Server(status(500, echo), status(401, echo)) as server:
        http = Http(backoff=0, headers={"x-token": "header-secret"})
        provider = Plain(
            "m", base_url=f"{server.url}/v1?key=query-secret", api_key=f"{KEY}\n", http=http
        )
        async with Thena(Agent("a", provider=provider), redact=False) as app:
            running = app.start("go")
            events = [event async for event in running.events()]
            with pytest.raises(HttpError) as caught:
                await running
    shown = f"{provider!r} {http!r} {events} {traceback.format_exception(caught.value)}"
    assert "[hidden]" in shown
    assert KEY not in shown
    assert "-secret" not in shown
    assert server.requests[0].path == "/v1/chat?key=query-secret"
    assert server.requests[0].headers["authorization"] == f"Bearer {KEY}"


@pytest.mark.parametrize(
    ("settings", "complaint"),
    [
        ({"base_url": "localhost:11434"}, "starts with http"),
        ({"api_key": "a\r\nx-other: secret"}, "one line of ASCII"),
        ({"headers": {"a b": "c"}}, "header's name"),
        ({"base_url": "http://me:secret@127.0.0.1", "api_key": "k"}, "not both"),
    ],
)
def test_wrong_settings_are_refused_without_being_repeated(settings, complaint):
    with pytest.raises(ConfigError, match=complaint) as caught:
        Plain("m", **{"base_url": "http://127.0.0.1", **settings})
    assert "secret" not in str(caught.value)


async def test_there_is_no_hidden_pool_limit():
    everyone = asyncio.Barrier(150)

    async def wait_for_all(request):
        await everyone.wait()
        return OK

    async with Server(*[wait_for_all] * 150) as server:
        async with Thena(Agent("a", provider=Plain("m", base_url=server.url))) as app:
            assert len(await asyncio.gather(*(app.run("go") for _ in range(150)))) == 150


async def test_providers_made_for_each_run_share_connections_but_no_cookies():
    answers = [web.json_response(OK, headers={"set-cookie": "who=first"}), sse(OK), OK]
    async with Server(*answers) as server:
        url = server.url.replace("127.0.0.1", "localhost")
        async with Thena(
            Agent("a", provider=lambda ctx: Plain("m", base_url=url, api_key=ctx.data))
        ) as app:
            for tenant in "abc":
                await app.run("go", data=tenant)
    assert len({request.peer for request in server.requests}) == 1
    assert [request.headers["authorization"][-1] for request in server.requests] == list("abc")
    assert "cookie" not in server.requests[1].headers


async def test_settings_come_from_the_provider_then_the_agent_the_run_and_the_app():
    def tagged(word):
        return {"headers": {"x-from": word}}

    async with Server(*[OK] * 5) as server:
        plain = Plain("m", base_url=server.url)
        async with Thena(Agent("a", provider=plain), http=tagged("app")) as app:
            await app.run("go")
            await app.run("go", http=tagged("run"))
            await app.run("go", provider=attrs.evolve(plain, http=tagged("provider")))
            await app.run("go", http=False)
        await run(Agent("a", provider=plain, plugins=[Http(**tagged("agent"))]), http=tagged("run"))
    assert [request.headers.get("x-from") for request in server.requests] == [
        "app",
        "run",
        "provider",
        None,
        "agent",
    ]


async def test_an_app_that_another_one_runs_does_not_get_its_settings():
    async with Server(OK) as server:

        async def outer(ctx):
            return (await run(Agent("a", provider=Plain("m", base_url=server.url)))).output

        await run(outer, http={"headers": {"x-from": "outer"}})
    assert "x-from" not in server.requests[0].headers


async def test_a_proxy_is_used_when_it_is_set_and_never_from_the_environment(monkeypatch):
    async with Server(OK) as proxy, Server(OK) as server:
        monkeypatch.setenv("HTTP_PROXY", proxy.url)
        await post(server.url)
        assert not proxy.requests
        await post(server.url, proxy=proxy.url)
        assert (proxy.requests[0].path, len(server.requests)) == (f"{server.url}/x", 1)
        with pytest.raises(HttpError, match="proxy is down"):
            await post(server.url, proxy=closed_port())


async def test_certificates_are_checked_unless_told_otherwise(tmp_path):
    authority, context = trustme.CA(), ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    authority.issue_cert("127.0.0.1").configure_cert(context)
    authority.cert_pem.write_to_path(tmp_path / "ca.pem")
    async with Server(OK, OK, OK, tls=context) as server:
        with pytest.raises(HttpError, match="set ca_file") as caught:
            await post(server.url)
        assert not caught.value.retryable
        assert await post(server.url, ca_file=tmp_path / "ca.pem") == [OK]
        assert await post(
            server.url, tls=ssl.create_default_context(cafile=tmp_path / "ca.pem")
        ) == [OK]
        assert await post(server.url, tls=False) == [OK]
        with pytest.raises(ConfigError, match="PEM"):
            await post(server.url, ca_file=tmp_path / "missing.pem")
