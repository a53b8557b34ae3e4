"""From bare weights to a policy.

`named_layers` groups a file's tensors into layers, `chains` joins those into networks, and `chain_choice`
picks the actor. A recogniser in `libraries`, or else `generic_plan`, describes it as a `Plan`, which
`plan.build_policy` turns into the policy.
"""
