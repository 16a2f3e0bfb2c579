"""Testing a model, comparing two, and the report."""
