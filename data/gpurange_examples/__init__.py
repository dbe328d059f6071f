"""The example solids and their evidence rules. `gpurange.synthetic.examples` loads them."""
