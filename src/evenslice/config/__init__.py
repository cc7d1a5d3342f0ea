"""The settings: one pydantic model that validates all of a config and rejects unknown keys."""
