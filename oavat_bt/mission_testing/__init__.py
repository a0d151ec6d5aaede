"""`oavat test`: flies a mission in the simulator on many seeds, and checks its `expect` block."""
