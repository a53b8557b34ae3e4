"""Step a policy and a built-in environment together, with no return to Python between steps.

The method is a vectorised rollout: many states are stepped together, one in each lane of a vector.

- `lane_network.py` lays a plain stack of layers out for that, and has its forward pass.
- `closed_loop.py` follows the deterministic action under any law of `episodes/physics.py`, for `control/`.
- `point_mass_loop.py` plays the point mass's episodes under a Gaussian policy, as training does, and
  `point_mass_driver.py` allocates its results.
"""
