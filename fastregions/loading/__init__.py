"""Turn saved files and live modules into policies, without running anything that they hold."""
