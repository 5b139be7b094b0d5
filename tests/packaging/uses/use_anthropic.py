from loopback import serve

from thena_core import Agent, Thena

answer = {"content": [{"type": "text", "text": "Hello."}], "stop_reason": "end_turn"}
settings = {"base_url": serve({"/v1/messages": answer}), "api_key": "key"}
app = Thena(Agent("host", provider="anthropic:claude-opus-5-5"), anthropic=settings)
assert app.run_sync("Hi.").output == "Hello."
