"""Liscano's perceptual grouping: faces to corners, continuous surfaces and a model, with beliefs.

`pipeline.py` has the stages. Both shipped networks, "default" and "liscano", depart from his thesis in
these ways:

- Every ring of a face is traced, holes too, and simplified by Douglas and Peucker's method. He cuts one boundary at
  points of high curvature.
- A gap's area is summed along the rays, as he advises. His triangulated polygon may cross itself.
- The S-curve's beta is half way, as in all his tables. Any other makes the curve discontinuous.
- Parallelism and coplanarity are degrees, where his are sines with limits in "Rads".
- Proximity has the gamma of his table 6.2, 0.5, and not the 1.156 of the equations after it.
- A hyperedge stores its belief, table and basis once. No evidence enters below it, so they are the same in every
  instance that shares it.
"""
