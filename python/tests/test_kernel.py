"""Kernels of WGSL and formulas, and the arrays that go in and out."""

import json
import pickle
import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal

import manygrad as mg

CUBE = mg.Kernel("a * x**3")


@pytest.mark.parametrize("device", ["cpu", "gpu"])
def test_derivatives_of_a_formula(device):
    x = np.array([1.0, 2.0])
    r = CUBE.hessian(a=2, x=x, device=device)
    assert (r.device == "cpu") == (device == "cpu")
    assert r.value.dtype == np.float32
    assert_allclose([r.value, r.grad["x"], r["grad.a"]], [2 * x**3, 6 * x**2, x**3])
    assert_allclose([r.hessian["x", "x"], r.hessian["a.x"], r.hessian["x"]["a"]], [12 * x, 3 * x**2, 3 * x**2])
    assert r.status.tolist() == ["ok", "ok"]


def test_directional_derivatives():
    at = {"a": 2, "x": 3, "precision": "f64"}
    assert_allclose(CUBE.taylor(**at, along={"x": 1}, order=4).derivatives, [54, 54, 36, 12, 0])
    assert CUBE.jvp(**at, along={"x": 2, "a": 1}).jvp == 135
    assert CUBE.hvp(**at, along={"x": 2}).hvp["x"] == 72
    assert CUBE.vjp(**at, cotangent=10).grad["a"] == 270
    assert_allclose(CUBE.pullback(**at).apply([1, 2]).grad["x"], [54, 108])
    assert CUBE.derivative(wrt="x").grad(**at).grad["x"] == 36


def test_batches_broadcast_and_add_up():
    a, x = np.arange(3.0)[:, None], np.arange(4.0)
    assert_array_equal(CUBE.eval(a, x).value, a * x**3)
    assert CUBE.grad(a=a, x=x, sum=True, wrt="x").grad["x"] == (3 * a * x**2).sum()
    assert CUBE.grad(a=1, x=np.empty((0, 5))).grad["x"].shape == (0, 5)


def test_wgsl_from_a_path_or_text(root):
    path = root / "tests/kernels/workloads/rosenbrock.wgsl"
    for source in (path, str(path), path.read_text()):
        kernel = mg.Kernel(source, define={"N": 2})
        assert_allclose(kernel.grad(x=[[0, 1], [1, 1]], b=10).grad["x"], [[-2, 20], [0, 0]])
    assert repr(kernel) == "<Kernel rosenbrock(x, a, b)>"


def test_structs_are_dotted_names_dicts_or_records():
    kernel = mg.Kernel("struct S { k: f32, v: vec2f } fn f(s: S, mode: i32) -> f32 { return s.k * s.v[mode]; }")
    record = np.array((2, [3, 4]), [("k", "f4"), ("v", "f8", 2)])
    for given in ({"s.k": 2, "s.v": [3, 4]}, {"s": {"k": 2, "v": [3, 4]}}, {"s": record}):
        r = kernel.grad({**given, "mode": 1}, mode="reverse")
        assert (r.value, r.grad["s"]["k"], r.grad["s.v"].tolist()) == (8, 4, [0, 2])
    assert kernel.eval(s=record, mode=0).value == 6


def unaligned(x):
    return np.frombuffer(b"." + x.tobytes(), offset=1).reshape(x.shape)


LAYOUTS = {
    **{it: lambda x, it=it: x.astype(it) for it in "i1 u1 i2 u2 i4 u4 i8 u8 f2 f4 g >f8 >i2 >f2 O".split()},
    "bool": lambda x: x > 2,
    "fortran": np.asfortranarray,
    "reversed": lambda x: x[::-1, ::-2],
    "broadcast": lambda x: np.broadcast_to(x[:1], (5, 4)),
    "unaligned": unaligned,
    "field": lambda x: np.rec.fromarrays([x.astype("u1"), x])["f1"],
    "list": np.ndarray.tolist,
    "series": lambda x: pd.Series(x[1], index=[3, 1, 2, 0]),
    "nullable": lambda x: pd.Series(x[1]).astype("Int32"),
}


@pytest.mark.parametrize("name", LAYOUTS)
def test_any_dtype_and_layout(name):
    x = LAYOUTS[name](np.arange(12.0).reshape(3, 4))
    assert_array_equal(CUBE.eval(a=1, x=x).value, np.array(x, float) ** 3)


def test_what_is_missing_is_nan():
    for x in (np.ma.array([1, 2, 3], mask=[0, 1, 0]), pd.array([1, None, 3]), pd.Series([1, pd.NA, 3], dtype=object)):
        r = CUBE.eval(a=1, x=x)
        assert_array_equal(r.value, [1, np.nan, 27])
        assert r.status.counts() == {"ok": 2, "not_finite": 1}


def test_a_data_frame_binds_its_columns():
    assert CUBE.eval(pd.DataFrame({"x": [1, 2], "a": [3.0, 4.0], "note": ["p", "q"]})).value.tolist() == [3, 32]


def test_inputs_are_not_copied():
    x = np.ones((1000, 2000), np.uint16)[:, ::2].T
    tracemalloc.start()
    assert CUBE.eval(a=1, x=x, sum=True).value == x.size
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < x.nbytes / 10


def test_a_fault_is_a_status_and_a_warning():
    kernel = mg.Kernel("fn f(v: vec2f, i: i32) -> f32 {\n return v[i]; }")
    with pytest.warns(RuntimeWarning, match=r"v\[i\]") as caught:
        r = kernel.eval(v=[1, 2], i=[1, 2])
    assert caught[0].filename == __file__
    assert_array_equal(r.value, [2, np.nan])
    assert (r.status == "ok").tolist() == [True, False]
    assert r.status[1] == "index_out_of_range"
    with pytest.raises(ValueError, match="no status 'okay'"):
        r.status.isin("okay")


@pytest.mark.parametrize(
    ("call", "error", "message"),
    [
        (lambda: mg.Kernel("a +* x"), mg.SourceError, r"a \+\* x"),
        (lambda: mg.Kernel("fn f(x: f32) -> f32 { return y; }"), mg.SourceError, "return y"),
        (lambda: mg.Kernel("absent.wgsl"), FileNotFoundError, "absent.wgsl"),
        (lambda: mg.Kernel(3), TypeError, "not int"),
        (lambda: CUBE.eval(a=1), ValueError, "`x`"),
        (lambda: CUBE.eval(a=1, x=1, devise="cpu"), TypeError, "did you mean `device`"),
        (lambda: CUBE.eval(a=[1, 2], x=[1, 2, 3]), ValueError, "broadcast"),
        (lambda: CUBE.eval(a=1, x=1j), TypeError, "`x` must be real"),
        (lambda: CUBE.eval(a=1, x="1"), TypeError, "`x` must be real"),
        (lambda: CUBE.eval(a=1, x=None), TypeError, "`x` must be real"),
        (lambda: CUBE.eval(a=1, x=[[1], [1, 2]]), TypeError, "`x` must be real"),
        (lambda: CUBE.eval(a=1, x=1, precision="f16"), ValueError, "one of auto, f32, f64"),
        (lambda: CUBE.eval(a=1, x=1, max_steps=-1), ValueError, "max_steps"),
        (lambda: CUBE.eval(a=1, x=1, device="abacus"), mg.DeviceError, "abacus"),
        (lambda: CUBE.taylor(a=1, x=1, order=2), TypeError, "along"),
        (lambda: CUBE.eval(a=1, x=1).grad, AttributeError, "no `grad` among value, status"),
    ],
)
def test_errors_name_their_cause(call, error, message):
    with pytest.raises(error, match=message):
        call()


def test_inspection():
    kernel = mg.Kernel("fn g(x: f32) -> f32 { return sin(x); }\nfn f(x: f32) -> f32 { return x * g(x); }")
    assert kernel.check(x=[0.5, 2.0], device="gpu").passed
    assert "g(2) = 0.909297  line 2" in repr(kernel.trace(x=2))
    assert kernel.tape().bytes_per_evaluation == 0
    assert "@compute" in kernel.emit()
    assert "@compute" not in kernel.emit(functions_only=True)
    assert kernel.emit("eval", "spirv")[:4] == b"\x03\x02\x23\x07"
    assert kernel.bench(x=1, batch=100, device="cpu").host_per_s > 0
    assert kernel.eval(x=1, device=mg.devices()[0].name).device == mg.devices()[0].name


def test_kernels_and_results_pickle():
    scale = np.array([1.0, 2.0])
    traced = mg.Kernel(lambda x: np.sum(scale * x**2), shapes={"x": 2})
    assert pickle.loads(pickle.dumps(traced)).grad(x=[3, 4]).grad["x"].tolist() == [6, 16]
    assert pickle.loads(pickle.dumps(CUBE.derivative(wrt="x"))).eval(a=1, x=2).value == 12
    r = pickle.loads(pickle.dumps(pickle.loads(pickle.dumps(CUBE)).grad(a=1, x=[2])))
    assert json.dumps([r.grad["x"].tolist(), r.status.tolist()]) == '[[12.0], ["ok"]]'


def test_results_print_briefly():
    assert repr(CUBE.eval(a=1, x=np.arange(9))).splitlines() == [
        "Results on cpu",
        "  value   float32 (9,)  0 1 8 27 ...",
        "  status  9 ok",
    ]
