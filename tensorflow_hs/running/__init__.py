"""What a run is made of, on any numpy engine: its plan, one node evaluated, and the state that outlasts it."""
