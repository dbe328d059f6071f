"""Projections, motions, planes, contours, meshes and solids, and rendering them. No scan is needed here."""
