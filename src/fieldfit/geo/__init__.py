"""Geometry, independent of inference: coordinates, meshes and covariance functions."""
