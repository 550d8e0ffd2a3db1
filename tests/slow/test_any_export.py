"""No shape of a chat export stops its import."""

import msgspec
from hypothesis import given
from hypothesis import strategies as st
from strategies import many, values

from backstory.clients import chat_exports
from backstory.clients.json_entries import Item


def slots(value):
    keys = range(len(value)) if isinstance(value, list) else value if type(value) is dict else ()
    for key in keys:
        yield value, key
        yield from slots(value[key])


def conversations():
    def node(parent, role, **more):
        content = {"content_type": "text", "parts": ["Hi"]}
        said = {"author": {"role": role}, "content": content, "create_time": 1, "metadata": {}}
        return {"parent": parent, "message": said | more}

    mapping = {"a": node(None, "user"), "b": node("a", "assistant", recipient="all")}
    artifact = {"type": "tool_use", "name": "artifacts", "input": {"type": "", "content": "x"}}
    blocks = [{"type": "text", "text": "Hi"}, artifact]
    messages = [
        {"uuid": "a", "sender": "human", "text": "Hi", "created_at": "2026-03-01T10:00:00Z"},
        {"uuid": "b", "sender": "assistant", "parent_message_uuid": "a", "content": blocks},
    ]
    return [
        {"id": "1", "title": "A", "create_time": 1, "current_node": "b", "mapping": mapping},
        {"uuid": "2", "name": "B", "created_at": "", "chat_messages": messages},
    ]


@many
@given(st.data())
def test_no_shape_of_conversation_raises_or_costs_its_neighbour(data):
    odd = conversations()
    places = [place for conversation in odd for place in slots(conversation)]
    words = st.sampled_from(["a", "b", "type", "text", "user", "0001-01-01", "\ue200entity\ue201"])
    for index in data.draw(st.lists(st.integers(0, len(places) - 1), min_size=1, max_size=4)):
        holder, key = places[index]
        holder[key] = data.draw(values(words, words))
    items = [Item([entry]) for entry in (*odd, conversations()[0] | {"id": "sound"})]
    batches = list(chat_exports.read_export(items, "a.json"))
    assert msgspec.json.encode(batches)
    assert sum(len(b.turns) for b in batches if b.origin.session_id == "sound") == 2
