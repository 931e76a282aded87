"""From the inputs of a run to descriptions of its scenes. All inference happens here."""
