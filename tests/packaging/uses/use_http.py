from loopback import serve

from thena_core import Agent, Message, Reply, Thena
from thena_http import HttpProvider


class Acme(HttpProvider):
    name = "acme"

    async def chat(self, request):
        answer = await self.client.post("complete", {"model": self.model}, request.resources)
        return Reply(message=Message(role="assistant", content=answer["text"]))


acme = Acme("big", base_url=serve({"/complete": {"text": "Hello."}}))
assert Thena(Agent("host", provider=acme), http={"retries": 0}).run_sync("Hi.").output == "Hello."
