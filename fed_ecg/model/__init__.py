"""The network, how it is trained, and its file format."""
