"""The examples run as their docstrings say."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from scripted_model import Call
from support import capture

EXAMPLES = Path(__file__).parents[2] / "examples"
NOTE = "We dropped the Redis lock because it does not survive a failover."
QUESTION = "why did we drop the Redis lock?"


def example(name, *args, **env):
    command = [sys.executable, EXAMPLES / name, *args]
    return subprocess.check_output(command, env=os.environ | env, text=True)


def test_an_agent_writes_its_own_answer_from_recall(scripted):
    id = capture(NOTE)
    scripted.play("Failover loses it.")
    server = {"OPENAI_API_KEY": "none", "OPENAI_BASE_URL": scripted.url}
    assert example("answer_from_recall.py", QUESTION, "any", **server) == "Failover loses it.\n"
    assert id in scripted.requests[0].text
    assert NOTE in scripted.requests[0].text


def test_an_agent_passes_on_reflects_answer():
    assert "nothing" in example("pass_on_reflect.py", QUESTION)
    id = capture(NOTE)
    said = example("pass_on_reflect.py", QUESTION)
    assert NOTE in said
    assert f"- {id}" in said


@pytest.mark.parametrize(
    ("name", "model"),
    [("pydantic_ai_agent.py", "openai-chat:any"), ("langgraph_assistant.py", "any")],
)
def test_an_assistant_remembers_each_user_apart(scripted, name, model):
    server = {"OPENAI_API_KEY": "none", "OPENAI_BASE_URL": scripted.url, "BACKSTORY_LLM": "off"}
    recall = Call("memory_recall", {"query": "peanuts"})
    scripted.play("Noted.", Call("memory_expand", {"id": "gnope12345"}), recall, "Not satay.")
    assert example(name, model, "1", "I am allergic to peanuts.", **server) == "Noted.\n"
    assert example(name, model, "1", "What can I cook?", **server) == "Not satay.\n"
    assert "allergic to peanuts" in scripted.requests[1].text
    assert "allergic to peanuts" in scripted.requests[3].last

    scripted.play(recall, "Satay.")
    assert example(name, model, "2", "What can I cook?", **server) == "Satay.\n"
    assert "allergic" not in scripted.requests[-1].text
