"""A memory on a server. `protocol` is what both sides agree on; `client` loads on first use."""
