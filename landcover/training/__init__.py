"""From scenes and labels to a model and its held-out score. Start with `train.py`."""
