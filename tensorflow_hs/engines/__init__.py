"""The interpreters of a graph. `reference` says what it means; the others must agree with it."""
