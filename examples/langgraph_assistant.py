"""A LangGraph assistant that remembers each of its users, in a bank of their own.

pip install langgraph langchain-openai
python examples/langgraph_assistant.py MODEL USER "I am allergic to peanuts."
"""

import sys
import uuid

from langchain_core.messages import SystemMessage
from langchain_openai import ChatOpenAI
from langgraph.graph import END, START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition

from backstory import SyncMemory


def build(model, bank, session_id):
    tools = bank.tools()
    llm = ChatOpenAI(model=model).bind_tools(tools)

    def answer(state):
        asked = next(m.text for m in reversed(state["messages"]) if m.type == "human")
        return {"messages": [llm.invoke([SystemMessage(bank.context(asked)), *state["messages"]])]}

    def remember(state):
        bank.retain_conversation(state["messages"], session_id=session_id)
        bank.distill()  # with `llm` set, this updates the user's profile
        return {}

    graph = StateGraph(MessagesState).add_node(answer).add_node(ToolNode(tools)).add_node(remember)
    graph.add_edge(START, "answer").add_edge("tools", "answer").add_edge("remember", END)
    graph.add_conditional_edges("answer", tools_condition, {"tools": "tools", END: "remember"})
    return graph.compile()


def reply(model, user, message):
    with SyncMemory() as memory:
        graph = build(model, memory.bank(f"user-{user}"), session_id=str(uuid.uuid4()))
        return graph.invoke({"messages": [("user", message)]})["messages"][-1].text


if __name__ == "__main__":
    if len(sys.argv) != 4:
        sys.exit(__doc__)
    print(reply(*sys.argv[1:]))
