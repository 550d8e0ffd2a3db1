"""From a question to a finished answer: by a model if there is one, or else from quotations."""

from dataclasses import replace

from backstory.core.errors import InvalidInput
from backstory.core.filters import Filter
from backstory.core.results import ReflectResult
from backstory.core.settings import AgenticReflect
from backstory.llm.model import Model, ModelUnavailable
from backstory.recall.search import Finder
from backstory.reflect.answer.by_model import model_answer
from backstory.reflect.answer.quotation import quoted_answer
from backstory.reflect.answer.reading import ScopedReader


def answer(
    finder: Finder,
    where: Filter,
    question: str,
    model: Model | None,
    agentic: AgenticReflect,
    *,
    trace: bool = False,
) -> ReflectResult:
    if not question.strip():
        raise InvalidInput("The question is empty. Say what you want to know.")
    steps: list[str] = []
    reader = ScopedReader(finder, where, steps)
    try:
        if model is None:
            raise ModelUnavailable("No model is configured.")
        result = model_answer(reader, question, model, agentic)
    except ModelUnavailable as error:
        steps.append(f"quoting instead: {error}")
        result = replace(quoted_answer(reader, question), why=str(error))
    if not result.answered:
        result = replace(result, other_projects=list(dict.fromkeys(reader.other_projects)))
    return replace(result, trace=steps) if trace else result
