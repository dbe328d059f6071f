"""Generated scans with their truth, for tests, benchmarks, the warm-up and the demo.

A scene is made in three steps: `parts` or `examples` give the objects, `belts` places and renders them (`patterns`
gives surfaces by formula instead), and a `sensors.Sensor` adds noise and makes the frame. `supports` has a profiler's
running belt, and a bin. `rendering` and `views` are the public renderer, which also gives the true faces. `demo_cell`
and `warm_up` are the scenes of the demo and of compilation.
"""
