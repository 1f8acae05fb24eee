"""The residual network that maps a series to its warp."""
