"""Projections, planes, contours, meshes and solids, and rendering them to depth buffers. No scan is needed here."""
