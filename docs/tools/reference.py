"""The API reference: a page for each task, with an entry for each public name."""

import re

import griffe
from mkdocs.exceptions import PluginError
from mkdocs.structure.files import File

import tensorflow_hs as hs
from tensorflow_hs import testing

# Each page lists packages, modules and single names. A name is on the page that lists it most closely.
TASKS = {
    "Actions": "building.monad building.transformer monad",
    "Tensors": "building.tensor graph.types ops.sources building.state.render building.state.render_value",
    "Variables": "ops.variables building.tensor.Variable",
    "Names, scopes and order": "building.context building.op_def.op_name building.state.tensor_from_name",
    "Sessions and queues": "session ops.queues",
    "Loops and branches": "transforms.control",
    "Gradients and vmap": "transforms ops.custom ops.sources.stop_gradient",
    "Expressions as data": "transforms.rewriting",
    "Errors": "errors",
    "Filled and random tensors": "ops.fills ops.ranges ops.random ops.one_hot ops.bins.linspace ops.diagonals.eye",
    "Maths on each element": "ops",
    "Comparisons and logic": "ops.comparisons ops.logic",
    "Reductions and segments": "ops.reductions ops.segments ops.bins ops.gathers.unsorted_segment_sum",
    "Shapes and joins": "ops.shapes ops.axes ops.joins ops.cycles ops.blocks ops.slices.pad"
    " ops.reductions.sums.broadcast_to",
    "Indexing and sorting": "ops.slices ops.windows ops.gathers ops.scatters ops.partitions ops.searches ops.sorting"
    " ops.ranking",
    "Linear algebra": "ops.matmul ops.einsum ops.diagonals ops.linear_systems ops.decompositions",
    "Fourier transforms": "ops.fft",
    "Activations and losses": "ops.activations ops.softmax ops.losses ops.normalization ops.exponentials.sigmoid"
    " ops.random.dropout",
    "Convolution and pooling": "ops.spatial",
    "Layers and first weights": "layers train.initializers train.models",
    "Minimizers": "train",
    "Schedules": "schedules train.schedules",
    "Checkpoints": "session.checkpoints",
    "Seeing a program": "viz running ops.printing",
    "Testing": "testing",
    "TensorFlow's files": "formats building.importing building.state.add_summary building.state.collect_all_summaries",
    "Your own ops": "building graph.op ops.base",
    "The graph's state": "building.state graph lenses",
    "Reference variables": "ref ops.references",
}
TYPES = "Other types"
PLACES = {f"tensorflow_hs.{place}": task for task, places in TASKS.items() for place in places.split()}
MODULES = [hs, hs.layers, hs.schedules, hs.ref, hs.lenses, testing]


def on_config(config):
    pages = [{task: f"api/{_file(task)}"} for task in [*TASKS, TYPES]]
    config.nav.append({"API reference": [{"All names, by task": "api/index.md"}, *pages]})


def on_files(files, config):
    handler = config.plugins["mkdocstrings"].get_handler("python")
    package = handler.collect("tensorflow_hs", handler.get_options({}))
    paths = [f"{module.__name__}.{name}" for module in MODULES for name in sorted(module.__all__, key=str.lower)]
    public = {path: thing for path in paths if not (thing := _defined(package, path)).is_module}
    overview = ["# All names, by task", "`hs` is `tensorflow_hs`, and `testing` is `tensorflow_hs.testing`."]
    pages = {}
    for task in TASKS:
        names = {path: _as_written(path) for path, thing in public.items() if _task(thing.path) == task}
        links = " ".join(f"[`{name.removeprefix('hs.')}`][{path}]" for path, name in names.items())
        overview += [f"## [{task}]({_file(task)})", links]
        pages[_file(task)] = [f"# {task}", links, *(_entry(path, name) for path, name in names.items())]
    pages[_file(TYPES)] = [
        f"# {TYPES}",
        "These appear in signatures. You pass or get values of them, and need not import them.",
        *(_entry(thing.path, thing.name) for thing in _unexported_types(package, public.values())),
    ]
    for file, parts in [("index.md", overview), *pages.items()]:
        files.append(File.generated(config, f"api/{file}", content="\n\n".join(parts)))


def _file(task):
    return re.sub(r"\W+", "-", task.lower().replace("'", "")) + ".md"


def _as_written(path):
    return path.replace("tensorflow_hs.testing.", "testing.").replace("tensorflow_hs.", "hs.")


def _defined(package, path):
    thing = package[path.removeprefix("tensorflow_hs.")]
    return thing.final_target if thing.is_alias else thing


def _task(path):
    places = [place for place in PLACES if f"{path}.".startswith(f"{place}.")]
    if not places:
        raise PluginError(f"{path} is on no page of the reference. Add it to TASKS in {__file__}.")
    return PLACES[max(places, key=len)]


def _entry(path, name):
    options = [f"heading: {name}", f"toc_label: {name.removeprefix('hs.')}", "show_if_no_docstring: true"]
    return "\n      ".join([f"::: {path}\n    options:", *options])


def _unexported_types(package, public):
    """The classes and aliases that public signatures name, and the aliases that those are made of."""
    exported, found = {thing.path for thing in public}, {}
    waiting = list(public)
    while waiting:
        for path in _named_by(waiting.pop()):
            thing = _defined(package, path)
            is_type = thing.is_class or (thing.is_attribute and not re.match(r"TypeVar|ParamSpec", str(thing.value)))
            if is_type and thing.name[0].isupper() and thing.path not in exported and thing.path not in found:
                found[thing.path] = thing
                waiting += [thing] if thing.is_attribute else []
    return sorted(found.values(), key=lambda thing: thing.name)


def _named_by(thing):
    """The paths of our own names in a function's signature, in those of a class's members, or in an alias."""
    if thing.is_class:
        members = [each for name, each in thing.members.items() if not name.startswith("_") and not each.is_alias]
        return [path for member in members for path in _named_by(member)]
    if thing.is_function:
        types = [thing.returns, *(each.annotation for each in thing.parameters)]
    else:
        types = [thing.value if str(thing.annotation) == "TypeAlias" else thing.annotation]
    parts = [part for each in types if isinstance(each, griffe.Expr) for part in each.iterate(flat=True)]
    paths = [part.canonical_path for part in parts if isinstance(part, griffe.ExprName)]
    return [path for path in paths if path.startswith("tensorflow_hs.")]
