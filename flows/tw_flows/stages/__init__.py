"""Each stage is a plain function of paths and a frozen config."""
