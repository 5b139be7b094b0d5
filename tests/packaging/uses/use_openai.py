from loopback import serve

from thena_core import Agent, Thena

choice = {"message": {"role": "assistant", "content": "Hello."}, "finish_reason": "stop"}
url = serve({"/chat/completions": {"choices": [choice]}})
app = Thena(Agent("host", provider="openai:gpt-5"), openai={"base_url": url, "api_key": "key"})
assert app.run_sync("Hi.").output == "Hello."
