"""A run's masks in the formats of other tools. Each writer takes a stream of `Item`s."""
