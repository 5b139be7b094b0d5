from dataclasses import dataclass

from thena_core import Agent, State, Thena
from thena_core.testing import ScriptedProvider, tool_call


@dataclass
class Sum:
    total: int


def add(numbers: list[int]) -> int:
    """Add numbers."""
    return sum(numbers)


model = ScriptedProvider(tool_call("add", numbers=[2, "3"]), '{"total": 5}')
result = Thena(Agent("adder", provider=model, tools=[add], output=Sum)).run_sync("2 + 3?")
assert result.output == Sum(5)
assert State.from_json(result.state.to_json()).history[2].text == "5"
