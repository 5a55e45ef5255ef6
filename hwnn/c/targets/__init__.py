"""One module for each family of chips. Each lists its `hwnn.c.target.Target`s in `TARGETS`."""
