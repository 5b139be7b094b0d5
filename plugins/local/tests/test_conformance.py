"""The conformance suite on the small model, with a template that makes it repeat the prompt."""

from contextlib import nullcontext

import pytest

from thena_core import Sampling, to_json
from thena_core.testing import ProviderSuite
from thena_local import Local

pytestmark = pytest.mark.model

# The model is too small to follow an instruction, but it copies what it seems to have just said.
REPEATING = """\
{% if tools %}<|im_start|>system
Tools: {% for tool in tools %}{{ tool.function.description }} {% endfor %}<|im_end|>
{% endif %}{% for m in messages %}<|im_start|>{{ m.role }}
{{ m.content or '' }}{% for c in m.tool_calls or [] %}<tool_call>
{"name": "{{ c.function.name }}", "arguments": {{ c.function.arguments | tojson }}}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% set last = messages[-1] %}{% set text = last.content or '' %}\
{% if last.role == 'tool' or text.startswith('SAY ') %}{% for _ in range(2) %}<|im_start|>assistant
{{ text if last.role == 'tool' else text[4:] }}<|im_end|>
{% endfor %}{% endif %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""


class TestLocal(ProviderSuite):
    @pytest.fixture(autouse=True)
    def steer(self, variant):
        self.folder = variant(template=REPEATING, tags=True)

    def serving(self, *replies):
        return nullcontext(Local(self.folder, sampling=Sampling(temperature=0, max_tokens=60)))

    def prompt_for(self, reply):
        for call in reply.message.tool_calls:
            return f"Call {call.name} with {to_json(call.arguments)}"
        return f"SAY {reply.message.text}"
