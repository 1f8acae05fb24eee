"""Read named arrays, whichever file format holds them."""
