"""Index structures: one module each, over a few shared walks. docs/architecture.md says how to add one."""
