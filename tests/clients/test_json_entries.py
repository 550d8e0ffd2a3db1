"""A JSON array is read an element at a time, wherever it is cut."""

import io
import json
from unittest.mock import patch

from hypothesis import given
from hypothesis import strategies as st
from strategies import pieced, values

from backstory.clients import json_entries
from backstory.clients.json_entries import CUT_SHORT

tricky = pieced([*'"\\{}[],\né🎉', "\\u"])
arrays = st.lists(st.dictionaries(tricky, values(tricky, tricky), max_size=2), max_size=3)


def split(data, chunk):
    with patch.object(json_entries, "_CHUNK", chunk):
        return list(json_entries.elements(io.BytesIO(data)))


@given(arrays, st.sampled_from([None, 1]), st.sampled_from(["utf-8", "utf-16"]), st.integers(4, 40))
def test_an_array_gives_its_elements_wherever_its_chunks_end(array, indent, encoding, chunk):
    items = split(json.dumps(array, indent=indent, ensure_ascii=False).encode(encoding), chunk)
    assert [(item.entries, item.fault) for item in items] == [([one], "") for one in array]


@given(arrays, st.integers(0, 200), st.integers(4, 40))
def test_an_array_that_is_cut_gives_a_prefix_and_never_half_an_element(array, cut, chunk):
    data = json.dumps(array).encode()[:cut]
    items = split(data, chunk)
    whole = [entry for item in items for entry in item.entries]
    assert whole == array[: len(whole)]
    if data.strip(b"[]") != json.dumps(whole).encode().strip(b"[]"):
        assert items[-1].fault == CUT_SHORT
