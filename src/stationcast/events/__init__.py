"""The event language, such as `any(temp<0, 3d)`, evaluated on sample paths."""
