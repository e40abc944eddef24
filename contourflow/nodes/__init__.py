"""The stages of the graph: (state, inputs) -> (state, outputs). They hold no sockets."""
