"""Language models and embeddings. What is imported here loads no provider's library."""

from backstory.llm.model import BadReply, Model, ModelUnavailable, NoTools, configured_model

__all__ = ["BadReply", "Model", "ModelUnavailable", "NoTools", "configured_model"]
