"""One module for each file format. Inference that formats share is in `tables` and `arrays`."""
