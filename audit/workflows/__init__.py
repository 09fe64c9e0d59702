"""Running the checks: on a model, on several, or to fit a reference."""
