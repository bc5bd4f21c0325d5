"""The Build monad of TensorFlow's Haskell bindings, on returns and numpy."""
