from loopback import serve

from thena_core import Agent, Thena

url = serve({"/api/chat": {"message": {"role": "assistant", "content": "Hello."}, "done": True}})
app = Thena(Agent("host", provider="ollama:qwen3"), ollama={"base_url": url})
assert app.run_sync("Hi.").output == "Hello."
