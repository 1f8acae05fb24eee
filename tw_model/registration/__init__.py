"""Align series by optimising each warp. Too slow for millions, but what the network learns from."""
