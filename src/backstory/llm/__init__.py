"""Language models and embeddings. What is imported here loads no provider's library."""

from backstory.llm.model import BadReply, Model, ModelUnavailable, NoTools, configured_model
from backstory.llm.usage import spending

__all__ = ["BadReply", "Model", "ModelUnavailable", "NoTools", "configured_model", "spending"]
