"""Machine code for hot plans, through the LLVM that comes with numba."""
