"""From checkpoints to map files: one run (`job`), many (`batch`), or a policy as it trains (`recorder`)."""
