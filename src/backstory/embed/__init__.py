"""The embedding model: a small ONNX one that runs on this machine."""

from backstory.embed.embedder import Embedder

__all__ = ["Embedder"]
