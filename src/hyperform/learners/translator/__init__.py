"""The transformers that translate sentences, and the probes of their encoders for syntax."""
