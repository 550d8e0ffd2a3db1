"""The one wrapper around every call to a language model."""

from backstory.llm.interface import (
    BadReply,
    Message,
    Model,
    ModelUnavailable,
    NoTools,
    Reply,
    Tool,
    ToolCall,
    ToolResult,
)
from backstory.llm.usage import spending
from backstory.llm.wrapper import configured_model

__all__ = [
    "BadReply",
    "Message",
    "Model",
    "ModelUnavailable",
    "NoTools",
    "Reply",
    "Tool",
    "ToolCall",
    "ToolResult",
    "configured_model",
    "spending",
]
