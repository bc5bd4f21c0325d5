"""What the API reference must be told about our functions and their docstrings."""

import re

import griffe

EXAMPLE = re.compile(r"^>>>.*(?:\n.+)*", re.MULTILINE)


class Docstrings(griffe.Extension):
    def on_instance(self, *, obj, **_):
        """Markdown would take a doctest for a quotation."""
        if obj.docstring and "```" not in obj.docstring.value:
            obj.docstring.value = EXAMPLE.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)

    def on_function_instance(self, *, func, **_):
        """A generator function under `@action` returns a `Build`, not its `BuildDo`."""
        if any(str(each.value) == "action" for each in func.decorators):
            func.returns = str(func.returns).replace("BuildDo[", "Build[", 1)
