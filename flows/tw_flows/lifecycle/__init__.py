"""Manage a pipeline's folder over time: releases, drift, and promotion of retrained models."""
