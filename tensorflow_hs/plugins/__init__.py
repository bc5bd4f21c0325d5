"""What pytest and hypothesis load through their entry points.

Both load every installed plugin at each start. So the wheel has `for_pytest` and `for_hypothesis` as top-level modules,
which can be imported without this package or numpy.
"""
