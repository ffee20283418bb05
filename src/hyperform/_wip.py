"""TEMPORARY: imports a part that is still being ported, or gives None."""

import importlib
import os


def attempt(module, name=None):
    try:
        found = importlib.import_module(f"hyperform.{module}")
        return getattr(found, name) if name else found
    except Exception:
        if any(word and word in module for word in os.environ.get("WIP", "").split(",")):
            raise
        return None
