"""Machine code for hot plans, through LLVM."""
