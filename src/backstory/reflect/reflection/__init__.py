"""A reflection: how a session or a period went, in the sections of a template."""

from backstory.reflect.reflection.by_model import prompt_for_caller
from backstory.reflect.reflection.inputs import InputSet, gather_input
from backstory.reflect.reflection.template import Template, load_template
from backstory.reflect.reflection.writing import as_record, from_sections, reflect

__all__ = [
    "InputSet",
    "Template",
    "as_record",
    "from_sections",
    "gather_input",
    "load_template",
    "prompt_for_caller",
    "reflect",
]
