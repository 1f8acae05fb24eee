"""Read tables of any format: their cells, times and layout."""
