"""How the rhythm network learns: from labels of any kind, to examples, to batches and their loss."""
