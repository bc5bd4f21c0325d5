"""Tells the API reference that a generator function under `@action` returns a `Build`, not its `BuildDo`."""

import griffe


class Actions(griffe.Extension):
    def on_function_instance(self, *, func, **_):
        if any(str(each.value) == "action" for each in func.decorators):
            func.returns = str(func.returns).replace("BuildDo[", "Build[", 1)
