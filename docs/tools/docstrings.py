"""What the API reference must be told about our functions and their docstrings."""

import re

import griffe

BARE_EXAMPLE = re.compile(r"^>>>.*(?:\n.+)*", re.MULTILINE)
EXAMPLE_HEADING = re.compile(r"^Example:$", re.MULTILINE)
MONADS = {"BuildDo": "Build", "SessionDo": "Session"}


class Docstrings(griffe.Extension):
    def on_instance(self, *, obj, **_):
        """Markdown would take a doctest for a quotation, unless it is fenced or under `Examples:`."""
        if obj.docstring and "```" not in obj.docstring.value:
            fenced = BARE_EXAMPLE.sub(r"```pycon\n\g<0>\n```", obj.docstring.value)
            obj.docstring.value = EXAMPLE_HEADING.sub("Examples:", fenced)

    def on_function_instance(self, *, func, **_):
        """A generator function under `@action` or `@Build.do` returns a `Build`, not its `BuildDo`."""
        if func.decorators and isinstance(func.returns, griffe.ExprSubscript) and str(func.returns.left) in MONADS:
            monad = MONADS[str(func.returns.left)]
            func.returns.left = griffe.ExprName(monad, func.package)

    def on_attribute_instance(self, *, node, attr, **_):
        """An alias in quotes is a type too, whose parts can be links."""
        if str(attr.annotation) == "TypeAlias":
            attr.value = griffe.safe_get_expression(node.value, attr.parent, parse_strings=True)

    def on_class(self, *, cls, **_):
        """The monads repeat their methods for mypy, without the docstrings. A bare attribute would say nothing."""
        for name, member in list(cls.members.items()):
            if not member.is_alias and not member.docstring:
                inherited = [base.members[name] for base in cls.mro() if name in base.members]
                member.docstring = next((each.docstring for each in inherited if each.docstring), None)
                if member.is_attribute and not member.docstring and not member.annotation:
                    cls.del_member(name)
