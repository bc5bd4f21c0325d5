"""A state monad as data, and the loop that runs it. Nothing here knows of graphs."""
