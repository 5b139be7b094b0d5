import json
import re

from thena_http.testing import HttpProviderSuite, sse
from thena_openai import OpenAI


class TestChatCompletions(HttpProviderSuite):
    def provider(self, **settings):
        return OpenAI("m", **settings)

    def document(self, reply):
        message = {"content": reply.message.text, "tool_calls": calls(reply)}
        choice = {"message": message, "finish_reason": reply.finish_reason}
        return {"choices": [choice], "usage": usage(reply)}

    def events(self, reply):
        deltas = [{"content": word} for word in re.split("(?= )", reply.message.text)]
        deltas += [{"tool_calls": [call]} for call in calls(reply)]
        return [
            *({"choices": [{"delta": delta}]} for delta in deltas),
            {"choices": [{"delta": {}, "finish_reason": reply.finish_reason}]},
            {"choices": [], "usage": usage(reply)},
        ]

    def stream(self, events):
        return sse(*events, done="usage" in events[-1])


def calls(reply):
    return [
        {"index": n, "id": c.id, "function": {"name": c.name, "arguments": json.dumps(c.arguments)}}
        for n, c in enumerate(reply.message.tool_calls)
    ]


def usage(reply):
    used = reply.usage
    return {"prompt_tokens": used.input_tokens, "completion_tokens": used.output_tokens}
