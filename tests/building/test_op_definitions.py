from dataclasses import dataclass

import numpy as np
import pytest
from returns.functions import compose

import tensorflow_hs as hs

X = hs.constant([[1.0, 2.0], [3.0, 4.0]])


def last_node(action):
    return hs.as_graph_def(action).node[-1]


def test_the_functions_of_an_op_def_compose():
    change = compose(compose(hs.op_name("n"), hs.op_type("B")), hs.op_attr("k", 1))
    assert change(hs.op_def("A")) == hs.op_attr("k", 1)(hs.op_def_with_name(hs.explicit_name("n"), "B"))
    assert hs.op_def("A") == hs.op_def_with_name(hs.implicit_name, "A")


def test_get_or_add_op_shares_and_add_new_op_does_not():
    op = hs.op_control_inputs(["first"])(hs.op_inputs([hs.Output("x")])(hs.op_def("Neg")))
    start = hs.no_op(name="first").then(hs.placeholder([2], name="x"))
    made = start.then(
        hs.Build.sequence([f(op) for f in (hs.add_new_op, hs.get_or_add_op, hs.get_or_add_op, hs.add_new_op)])
    )
    assert hs.eval_build(made) == ["Neg_0", "Neg_1", "Neg_1", "Neg_2"]
    assert last_node(made).input == ("x", "^first")
    assert hs.eval_build(made.then(hs.tensor_from_name("Neg_1"))).shape == (2,)


def test_an_op_with_an_effect_is_never_shared():
    op = hs.op_attr("dtype", np.float32)(hs.op_def("Placeholder"))
    assert hs.eval_build(hs.Build.replicate(2, hs.get_or_add_op(op))) == ["Placeholder_0", "Placeholder_1"]
    with pytest.raises(hs.BuildError, match="build_op"):
        hs.pure_op(op)


def test_a_type_name_finds_our_definition_and_attributes_set_its_fields(s):
    transposed = hs.op_attr("transpose_a", True)
    wanted = [[10, 14], [14, 20]]
    assert s.run(hs.pure_op(transposed(hs.op_def("MatMul")), X, X)).tolist() == wanted
    assert s.run(hs.matmul(X, X, params=transposed)).tolist() == wanted
    assert s.run(hs.add(X, 1, params=hs.op_type("Sub"))).tolist() == [[0, 1], [2, 3]]


def test_an_op_from_its_definition_is_shared_with_the_same_from_its_function():
    by_name = hs.pure_op(hs.op_attr("T", np.float32)(hs.op_def("Neg")), X)
    same = hs.Build.traverse(hs.render, [-X, by_name, hs.negative(X, params=lambda op: op)])
    assert len(set(hs.eval_build(same))) == 1


def test_a_result_type_shares_out_the_outputs():
    result = tuple[hs.Value, hs.ControlNode, list[list[hs.Ref]], hs.Value]
    first, control, [[a, b], []], last = hs.eval_build(hs.build_list_op([2, 2, 0], hs.op_def("U"), result=result))
    assert [hs.encode_output(x) for x in (first, a, b, last)] == ["U_0", "U_0:1", "U_0:2", "U_0:3"]
    assert (control, type(a), first.dtype, first.shape) == (hs.ControlNode("U_0"), hs.Ref, None, None)
    _, second = hs.pure_op(hs.op_def("U"), [X, X], X, result=list[hs.Expr], counts=[2])
    assert hs.as_graph_def(hs.render(-second)).node[-1].input == ("U_1:1",)


@pytest.mark.parametrize(
    ("counts", "result", "words"),
    [([], list[hs.Value], "count"), ([1, 1], list[hs.Value], "left over"), ([2], list[hs.Value], "has 1 outputs"),
     ([], int, "tensor class"), ([], hs.Ref, "not a Ref")],
)  # fmt: skip
def test_a_result_that_does_not_fit_is_refused(counts, result, words):
    with pytest.raises(hs.BuildError, match=words):
        hs.eval_build(hs.build_list_op(counts, hs.op_def("Neg"), X, result=result))


def test_eq_length_guard_names_the_lists():
    with pytest.raises(hs.BuildError, match=r"'N'.*a has 1, b has 2"):
        hs.eq_length_guard([("M", []), ("N", [("a", 1), ("b", 2)])])


@pytest.mark.numpy_engines
def test_an_undefined_op_fails_only_when_it_has_to_run(s):
    mystery = s.perform(hs.build_op(hs.op_def("Mystery"), X))
    total = mystery + X
    assert total.dtype is None
    assert s.run(total, {mystery: 1.0}).tolist() == [[2, 3], [4, 5]]
    with pytest.raises(hs.RunError, match="Mystery"):
        s.run(total)
    with pytest.raises(hs.RunError, match="one dtype"):
        s.run(total, {mystery: 1})


@dataclass(frozen=True)
class Scale(hs.Op):
    factor: float

    def infer(self, x):
        return x

    def kernel(self, x):
        return x * np.float64(self.factor)

    def gradient(self, dy, y, x):
        return [hs.apply(self, dy)]


@pytest.mark.numpy_engines
class TestAUsersOp:
    def test_it_runs_in_its_declared_dtype_and_differentiates(self, s):
        x = s.perform(hs.render(X))
        y = hs.apply(Scale(3.0), x, name="tripled")
        value, [slope] = s.run((y, s.perform(hs.gradients(y * y, [x]))))
        assert (value.dtype, value.tolist(), slope.tolist()) == (np.float32, [[3, 6], [9, 12]], [[18, 36], [54, 72]])
        assert s.perform(hs.lookup_node("tripled")).attr == {"factor": 3.0}

    def test_it_is_shared_by_its_python_not_its_name(self, s):
        def named_add(function):
            return type("Add", (hs.Elementwise,), {"kernel": lambda self, x: function(x)})()

        ops = [named_add(np.negative), named_add(np.square), Scale(2.0), Scale(2.0), Scale(5.0)]
        made = s.perform(hs.Build.traverse(hs.render, [hs.apply(op, 3.0) for op in ops]))
        assert (len(set(made)), s.run(made), s.run(hs.add(3, 1))) == (4, [-3, 9, 6, 6, 15], 4)

    @pytest.mark.parametrize(
        ("kernel", "words"),
        [(lambda x: x[0], "its shape rule says"), (lambda x: None, "return"), (lambda x: x.__iadd__(1), "read-only"),
         (lambda x: 1 / 0, "ZeroDivisionError"), (lambda x: x * 1j, "cannot become float32")],
    )  # fmt: skip
    def test_a_faulty_kernel_is_named(self, s, kernel, words):
        op = type("Faulty", (hs.Elementwise,), {"kernel": lambda self, x: kernel(x)})()
        with pytest.raises(hs.RunError, match=f"Faulty 'Faulty_.*{words}"):
            s.run(hs.apply(op, X + 0))


class TestPythonData:
    @pytest.mark.parametrize(
        ("data", "dtype"),
        [(1, "int32"), (1.0, "float32"), (True, "bool"), ([1, 2.0], "float32"), (1j, "complex64"), ([], "float32"),
         (np.float64(1), "float64"), (np.ones(1, ">i2"), "int16"), ([np.ones(1)], "float64"), (["é"], "object")],
    )  # fmt: skip
    def test_alone_it_has_the_default_dtype(self, data, dtype):
        assert hs.constant(data).dtype == np.dtype(dtype)

    def test_it_takes_the_other_operands_dtype_with_no_rounding_on_the_way(self, s):
        assert s.run(hs.constant(np.float64(0)) + 0.1) == 0.1
        assert s.run(2**40 + hs.constant(np.int64(1))) == 2**40 + 1
        assert (hs.add(1, 2.5).dtype, hs.add([1], np.ones(1)).dtype) == (np.float32, np.float64)

    @pytest.mark.parametrize(
        "make",
        [lambda: hs.constant(2**40), lambda: hs.constant(10**30), lambda: hs.constant(np.uint8(1)) + -1,
         lambda: hs.constant(1.5, np.int32), lambda: X + 1j, lambda: X + np.ones(2), lambda: X + "a",
         lambda: hs.constant(1, "datetime64[s]"), lambda: hs.constant(np.ma.array([1], mask=[True]))],
    )  # fmt: skip
    def test_what_would_be_lost_is_refused(self, make):
        with pytest.raises(hs.DTypeError):
            make()

    @pytest.mark.parametrize("data", [None, {1: 2}, [[1], [1, 2]], [1, "a"], [None], len])
    def test_what_is_no_array_is_refused(self, data):
        with pytest.raises(hs.BuildError):
            hs.constant(data)

    def test_strings_keep_their_trailing_zeros(self, s):
        assert s.run((hs.constant(b"a\0"), hs.constant(["é"])[0])) == (b"a\0", "é".encode())
