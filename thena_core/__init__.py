"""Thena: a small kernel for agents. Every public name is here, or in `thena_core.testing`."""

from thena_core._agent.agent import Agent, ProviderLike
from thena_core._app.app import Thena
from thena_core._app.run import Run
from thena_core._calls.tools import Tool, tool
from thena_core._convert.values import convert, from_json, to_json
from thena_core._errors import (
    ConfigError,
    ConversionError,
    FatalToolError,
    IncompleteReplyError,
    LimitError,
    NoOutputError,
    ProviderError,
    ThenaError,
    ToolError,
    log_failure,
)
from thena_core._plugins.hookspecs import NextChat, NextStep, NextToolCall, hookimpl
from thena_core._printable import printable
from thena_core._runtime.execution import Ending
from thena_core._steps.context import Context
from thena_core._steps.step import Step
from thena_core._steps.workflow import Workflow, loop, parallel
from thena_core._types.messages import Image, Message, Opaque, ToolCall, ToolResult
from thena_core._types.provider import FinishReason, Provider, Reply, Request, Sampling, ToolSpec
from thena_core._types.resources import Resources
from thena_core._types.result import Pending, Result
from thena_core._types.state import State
from thena_core._types.trace import Event, Node, Span, Trace
from thena_core._types.usage import Price, Usage

__all__ = [
    "Agent",
    "ConfigError",
    "Context",
    "ConversionError",
    "Ending",
    "Event",
    "FatalToolError",
    "FinishReason",
    "Image",
    "IncompleteReplyError",
    "LimitError",
    "Message",
    "NextChat",
    "NextStep",
    "NextToolCall",
    "NoOutputError",
    "Node",
    "Opaque",
    "Pending",
    "Price",
    "Provider",
    "ProviderError",
    "ProviderLike",
    "Reply",
    "Request",
    "Resources",
    "Result",
    "Run",
    "Sampling",
    "Span",
    "State",
    "Step",
    "Thena",
    "ThenaError",
    "Tool",
    "ToolCall",
    "ToolError",
    "ToolResult",
    "ToolSpec",
    "Trace",
    "Usage",
    "Workflow",
    "convert",
    "from_json",
    "hookimpl",
    "log_failure",
    "loop",
    "parallel",
    "printable",
    "to_json",
    "tool",
]
