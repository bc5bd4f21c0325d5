"""A graph as plain immutable values: types, op definitions, nodes, and the state that holds them."""
