"""`retain_conversation` takes each library's messages, as objects and as dicts."""

import pytest
from anthropic.types import Message, TextBlock, ThinkingBlock, Usage
from langchain_core.load import dumpd
from langchain_core.messages import AIMessage, HumanMessage, ToolMessage, messages_to_dict
from openai.types.chat import ChatCompletionMessage
from openai.types.responses import ResponseOutputMessage, ResponseOutputText
from pydantic_ai import BinaryContent
from pydantic_ai import messages as pai
from support import archived

from backstory import InvalidInput, SyncMemory

ASKED, SAID = "Book the otter venue.", "The hall is booked."
USER, CALL = {"role": "user", "content": ASKED}, {"query": "halls"}

LANGCHAIN = [
    HumanMessage(
        [{"type": "text", "text": ASKED}, {"type": "image", "url": "https://example.com"}]
    ),
    AIMessage("", tool_calls=[{"name": "search", "args": CALL, "id": "1"}]),
    ToolMessage("Two halls", tool_call_id="1"),
    AIMessage(SAID),
]
PYDANTIC_AI = [
    pai.ModelRequest(
        [
            pai.SystemPromptPart("Be brief."),
            pai.UserPromptPart([ASKED, BinaryContent(b"\xff", media_type="image/png")]),
        ]
    ),
    pai.ModelResponse([pai.ThinkingPart("Hm."), pai.ToolCallPart("search", CALL, "1")]),
    pai.ModelRequest([pai.ToolReturnPart("search", {"halls": 2}, "1")]),
    pai.ModelResponse([pai.TextPart(SAID)]),
]
GEMINI = [
    {"role": "user", "parts": [{"text": ASKED}, {"inlineData": {"data": "AA=="}}]},
    {"role": "model", "parts": [{"functionCall": {"name": "search", "args": CALL}}]},
    {"role": "user", "parts": [{"function_response": {"name": "search", "response": {}}}]},
    {"role": "model", "parts": [{"text": "Hm.", "thought": True}, {"text": SAID}]},
]
RESPONSE = ResponseOutputMessage(
    id="1",
    role="assistant",
    status="completed",
    type="message",
    content=[ResponseOutputText(text=SAID, annotations=[], type="output_text")],
)
ANTHROPIC = Message(
    id="1",
    role="assistant",
    type="message",
    model="any",
    usage=Usage(input_tokens=1, output_tokens=1),
    content=[
        ThinkingBlock(type="thinking", thinking="Hm.", signature=""),
        TextBlock(type="text", text=SAID),
    ],
)


def kept(messages):
    SyncMemory().retain_conversation(messages, session_id="s1")
    return archived("s1")


@pytest.mark.parametrize(
    "messages",
    [
        LANGCHAIN,
        messages_to_dict(LANGCHAIN),
        list(map(dumpd, LANGCHAIN)),
        PYDANTIC_AI,
        pai.ModelMessagesTypeAdapter.dump_python(PYDANTIC_AI, mode="json"),
        pai.ModelMessagesTypeAdapter.dump_python(PYDANTIC_AI),
        GEMINI,
    ],
)
def test_words_and_calls_are_kept_and_thoughts_and_instructions_are_not(messages):
    assert kept(messages) == [ASKED, "halls", SAID]


@pytest.mark.parametrize(
    "answer",
    [
        [ChatCompletionMessage(role="assistant", content=SAID)],
        [{"choices": [{"message": {"role": "assistant", "content": None, "refusal": SAID}}]}],
        [{"type": "reasoning", "summary": []}, RESPONSE],
        [{"object": "response", "output": [RESPONSE]}],
        [ANTHROPIC],
        [{"role": "assistant", "content": ANTHROPIC.content}],
        [{"candidates": [{"content": GEMINI[-1]}]}],
        [("ai", SAID)],
    ],
)
def test_an_answer_is_kept_as_its_library_gives_it(answer):
    assert kept([USER, *answer]) == [ASKED, SAID]


@pytest.mark.parametrize(
    "message",
    [
        {"role": "assistant", "text": SAID},
        {"type": "bot", "content": SAID},
        {"role": "assistant", "content": [{"type": "speech", "words": SAID}]},
        {"role": "model", "parts": [{"words": SAID}]},
        {"sender": "bot", "body": SAID},
        SAID,
        object(),
    ],
)
def test_what_cannot_be_read_is_refused_and_nothing_is_kept(message):
    with pytest.raises(InvalidInput, match="message 2"):
        kept([USER, message])
    assert archived("s1") == []


def test_a_conversation_in_which_nothing_is_said_is_refused():
    with pytest.raises(InvalidInput, match="nothing to keep"):
        kept([{"role": "user", "content": [{"type": "image_url"}]}])
