"""The msgpack codec, ZeroMQ sockets and keys. Knows nothing of the rest of the package."""
