"""The aligned store: aligned series, warps, scores and averages."""
