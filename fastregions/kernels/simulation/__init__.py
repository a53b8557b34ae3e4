"""Play episodes of the point mass under a Gaussian policy, with no return to Python between steps.

The method is a vectorised rollout: many masses are stepped together, one in each lane of a vector.

- `point_mass_loop.py` is the compiled worker. Its physics is `advance`, from `episodes/point_mass.py`.
- `point_mass_driver.py` lays the policy out for it, and allocates the results.
"""
