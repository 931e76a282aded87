"""From labels to a model: samples, fitting, the held-out score and doubtful labels."""
