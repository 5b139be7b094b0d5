"""Renders an agent's instructions as a Jinja template, before each model call."""

import math
from collections.abc import Callable, Mapping
from functools import lru_cache

import attrs
from jinja2 import StrictUndefined, Template, TemplateSyntaxError
from jinja2.sandbox import ImmutableSandboxedEnvironment

from thena_core import ConfigError, Context, hookimpl

__all__ = ["Jinja"]


@attrs.frozen(eq=False, kw_only=True)
class Jinja:
    """A template sees `state` and the names in `values`."""

    # Before every other hook, since what they add to the prompt is text and not a template.
    order = -math.inf

    values: Mapping[str, object] = attrs.field(factory=dict[str, object])

    @hookimpl(tryfirst=True)
    async def thena_prompt(self, ctx: Context, prompt: str) -> str | None:
        assert ctx.agent is not None
        # A function's result may hold a user's text, and so may what another Jinja has rendered.
        if callable(ctx.agent.instructions) or ctx.plugin(Jinja) is not self:
            return None
        compile_template = await ctx.resources.get(Jinja, _compiler)
        try:
            return compile_template(prompt).render(self.values, state=ctx.state)
        except Exception as error:  # An expression can raise anything.
            line = f", at line {error.lineno}" if isinstance(error, TemplateSyntaxError) else ""
            raise ConfigError(
                f"The instructions of {ctx.agent.name!r} cannot be rendered{line}: {error}. "
                f"A template sees {', '.join(['state', *self.values])}. "
                "Put literal braces between {% raw %} and {% endraw %}."
            ) from error


def _compiler() -> Callable[[str], Template]:
    environment = ImmutableSandboxedEnvironment(
        undefined=StrictUndefined, trim_blocks=True, lstrip_blocks=True
    )
    return lru_cache(maxsize=256)(environment.from_string)
