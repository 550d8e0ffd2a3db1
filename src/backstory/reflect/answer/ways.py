"""Choose how an answer is made: by a loop of tool calls, by one synthesis, or from quotations."""

from dataclasses import replace

from backstory.core.errors import InvalidInput
from backstory.core.filters import Filter
from backstory.core.results import ReflectResult
from backstory.core.settings import AgenticReflect
from backstory.llm import Model, ModelUnavailable
from backstory.recall.search import Finder
from backstory.reflect.answer import prompts
from backstory.reflect.answer.checking import Draft, checked
from backstory.reflect.answer.loop import CannotLoop, loop
from backstory.reflect.answer.quotation import quoted_answer
from backstory.reflect.answer.reading import ScopedReader

_HITS = 30
_MEMORY_CHARS = 24_000  # more would cost tokens, and seldom holds the answer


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
        raise InvalidInput("The question is empty. Ask one, or leave it out for a reflection.")
    steps: list[str] = []
    reader = ScopedReader(finder, where, steps)
    try:
        if model is None:
            raise ModelUnavailable("No model is configured.")
        result = _by_model(reader, question, model, agentic)
    except ModelUnavailable as error:
        steps.append(f"quoting instead: {error}")
        result = replace(quoted_answer(reader, question), why=str(error))
    if not result.answered:
        result = replace(result, other_projects=list(dict.fromkeys(reader.other_projects)))
    return replace(result, trace=steps) if trace else result


def _by_model(
    reader: ScopedReader, question: str, model: Model, agentic: AgenticReflect
) -> ReflectResult:
    if not agentic.enabled:
        return _single_pass(reader, question, model)
    try:
        return loop(reader, question, model, agentic.max_iterations)
    except CannotLoop as error:
        why = f"{model.name} {error}, so it answered in a single pass."
        reader.steps.append(why)
        result = _single_pass(reader, question, model)
        return replace(result, why=why)


def _single_pass(reader: ScopedReader, question: str, model: Model) -> ReflectResult:
    hits = reader.with_replies(reader.recall(question, _HITS))
    if not hits:
        raise ModelUnavailable("No memory matches, so the model was not asked.")
    asking = prompts.asking(question, reader.finder.now, model.room)
    room = min(model.room - len(prompts.SINGLE) - len(asking) - 2, _MEMORY_CHARS)
    memories, shown = prompts.framed(hits, room)
    if not shown:
        raise ModelUnavailable(f"No memory fits in the context of {model.name}.")
    reader.steps.append(f"shown to {model.name}: {', '.join(hit.id for hit in shown)}")
    draft = model.structured(prompts.SINGLE, f"{memories}\n\n{asking}", Draft)
    return checked(draft, shown, "model", reader.steps)
