"""One module for each file format. It opens the format, and infers nothing that another could."""
