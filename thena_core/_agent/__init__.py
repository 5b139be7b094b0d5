"""The step that talks to a model."""
