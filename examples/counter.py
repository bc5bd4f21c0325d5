"""Two counters from one action. An action is a value, and each `yield from` runs it anew."""

import tensorflow_hs as hs


def counter() -> hs.Build[hs.Value]:
    """A tensor that is one higher each time that it is run. The control dependency puts the read after the write."""
    return hs.initialized_variable(0).bind(
        lambda count: hs.assign_add(count, 1).bind(
            lambda bump: hs.with_control_dependencies(bump, hs.render(hs.read_value(count)))
        )
    )


@hs.Session.do
def count_twice() -> hs.SessionDo[None]:
    make = counter()
    first = yield from make
    second = yield from make
    for name, tick in [("first", first), ("first", first), ("second", second), ("first", first)]:
        count = yield from hs.run(tick)
        print(f"{name}: {count}")


if __name__ == "__main__":
    hs.run_session(count_twice())
