"""Files and databases in, recordings and their beat labels out."""
