from __future__ import annotations

import dataclasses
from typing import Literal

import jsonschema
import pydantic
import pytest
from kit import add, agent, plugin, run, said

from thena_core import LimitError, ToolError, Workflow
from thena_core.testing import tool_call


@dataclasses.dataclass
class Verdict:
    approved: bool


class Outline(pydantic.BaseModel):
    parts: list[Outline]


@pytest.mark.parametrize(
    ("output", "text", "expected"),
    [
        (Verdict, '{"approved": "false"}', Verdict(False)),
        (Verdict, '```json\n{"approved": true}\n```', Verdict(True)),
        (Verdict, '<think>hm</think>\n{"approved": true}', Verdict(True)),
        (list[int], '{"value": [1]}', [1]),
        (list[int], "[1]", [1]),
        (bool, "false", False),
        (Verdict | None, '{"value": null}', None),
        (Literal["spam", "ham"], "spam", "spam"),
        (dict[str, int], '{"value": 1}', {"value": 1}),
        (Outline, '{"parts": [{"parts": []}]}', Outline(parts=[Outline(parts=[])])),
    ],
)
async def test_the_answer_is_a_validated_value(output, text, expected):
    helper = agent(text, output=output)
    assert (await run(helper)).output == expected
    schema = helper.provider.requests[0].output_schema
    jsonschema.Draft202012Validator.check_schema(schema)
    assert schema["type"] == "object"


async def test_what_was_wrong_goes_back_to_the_model_and_to_no_other_agent():
    judge = agent('{"approved": 3}', '{"approved": true}', output=Verdict, name="judge")
    reader = agent("ok", name="reader")
    await run(Workflow("flow", judge, reader))
    assert "answer.approved: expected true or false" in said(judge.provider.requests[1])[-1][1]
    assert said(reader.provider.requests[0]) == [
        ("user", "go"),
        ("user", '[Output of judge]\n{"approved": true}'),
    ]


async def test_wrong_answers_are_bounded():
    with pytest.raises(LimitError, match="not valid JSON"):
        await run(agent("no", "no", output=Verdict, max_fails=2))


async def test_the_schema_is_enforced_only_when_it_cannot_stop_a_tool_call():
    script = [tool_call("add", a=1, b=1), "It is fine.", '{"approved": true}']
    helper = agent(*script, tools=[add], output=Verdict)
    assert (await run(helper)).output == Verdict(True)
    requests = helper.provider.requests
    assert '"approved"' in requests[0].messages[0].text
    assert [(bool(each.output_schema), each.tool_choice) for each in requests] == [
        (False, None),
        (False, None),
        (True, "none"),
    ]


async def test_a_response_hook_sends_an_answer_back_with_the_tools_still_on_offer():
    def insist(response):
        if not response.approved:
            raise ToolError("Look again.")

    script = ['{"approved": false}', '{"approved": true}']
    helper = agent(*script, tools=[add], output=Verdict, plugins=[plugin(thena_response=insist)])
    assert (await run(helper)).output == Verdict(True)
    assert said(helper.provider.requests[1])[-1] == ("user", "Look again.")
    assert helper.provider.requests[1].tool_choice is None


async def test_a_replaced_answer_is_what_the_history_keeps():
    result = await run(agent("rude"), plugins=[plugin(thena_response=lambda: "polite")])
    assert result.output == result.state.history[-1].text == "polite"
