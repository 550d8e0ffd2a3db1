"""Language models and embeddings. `model` loads no provider's library."""
