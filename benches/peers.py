"""The workloads of layers/workloads.rs in PyTorch and ONNX Runtime, each at its best."""

import math
import os
import time
import timeit
from collections.abc import Callable
from statistics import median

import numpy as np
import onnxruntime
import torch
from onnx import helper, numpy_helper

VERSIONS = f"PyTorch {torch.__version__} and ONNX Runtime {onnxruntime.__version__}"
DTYPES = {"U8": np.uint8, "F16": np.float16, "F32": np.float32, "F64": np.float64}

Arrays = list[np.ndarray]
Call = Callable[[], object]


def make_inputs(work: dict, dtype: type) -> Arrays:
    """The same values as `input` in layers/spellings.rs."""
    shapes = work.get("shapes") or [work["shape"]] * work.get("count", 1)
    return [
        ((np.arange(math.prod(shape)) + 7 * seed) % 251).astype(dtype).reshape(shape)
        for seed, shape in enumerate(shapes)
    ]


def permutation(work: dict) -> tuple[list[int], list[int]]:
    """The split shape and the order, without the unit axes that pad them."""
    rank = 4 if work["split"][4:] == [1, 1] else 6
    return work["split"][:rank], work["order"][:rank]


def output_shape(work: dict, inputs: Arrays) -> tuple[int, ...]:
    match work["op"]:
        case "concat":
            return np.concatenate(inputs, work["axis"]).shape
        case "stack":
            return (*work["shape"], work["count"])
        case "crop":
            return inputs[0][:, :, work["rows"] :].shape
        case "rotate_half":
            return inputs[0].shape
    split, order = permutation(work)
    return tuple(split[axis] for axis in order)


def in_pytorch(work: dict, inputs: Arrays, output: np.ndarray) -> list[Call]:
    xs, out = [torch.from_numpy(array) for array in inputs], torch.from_numpy(output)
    match work["op"]:
        case "concat":
            return [lambda: torch.cat(xs, work["axis"], out=out)]
        case "stack":
            columns = list(zip(out.unbind(-1), xs))
            return [
                lambda: torch.stack(xs, -1, out=out),
                lambda: [to.copy_(x) for to, x in columns],
            ]
        case "crop":
            return [lambda: out.copy_(xs[0][:, :, work["rows"] :])]
        case "rotate_half":
            return [lambda: torch.cat(xs[0].chunk(2, -1)[::-1], -1, out=out)]
    split, order = permutation(work)
    return [lambda: out.copy_(xs[0].view(split).permute(order))]


def onnx_spellings(work: dict, names: list[str]) -> list[tuple[list, dict]]:
    """Lists of nodes that end in `y`, each with its constants."""
    node = helper.make_node
    match work["op"]:
        case "concat":
            return [([node("Concat", names, ["y"], axis=work["axis"])], {})]
        case "stack":
            wide = [node("Unsqueeze", [name, "last"], [name + "u"]) for name in names]
            join = node("Concat", [name + "u" for name in names], ["y"], axis=4)
            return [([*wide, join], {"last": [4]})]
        case "crop":
            bounds = {"start": [work["rows"]], "end": [work["shape"][2]], "axis": [2]}
            return [([node("Slice", [*names, *bounds], ["y"])], bounds)]
        case "rotate_half":
            halves = node("Split", names, ["a", "b"], axis=3, num_outputs=2)
            in_one_pass = [
                node("Reshape", [*names, "pairs"], ["a"]),
                node("Gather", ["a", "swap"], ["b"], axis=1),
                node("Reshape", ["b", "shape"], ["y"]),
            ]
            constants = {
                "pairs": [-1, 2, work["shape"][3] // 2],
                "swap": [1, 0],
                "shape": work["shape"],
            }
            return [
                ([halves, node("Concat", ["b", "a"], ["y"], axis=3)], {}),
                (in_one_pass, constants),
            ]
    split, order = permutation(work)
    nodes = [node("Reshape", [*names, "split"], ["a"]), node("Transpose", ["a"], ["y"], perm=order)]
    return [(nodes, {"split": split})]


def in_onnx_runtime(work: dict, inputs: Arrays, output: np.ndarray) -> list[Call]:
    arrays = {f"x{at}": array for at, array in enumerate(inputs)}
    kind = helper.np_dtype_to_tensor_dtype(output.dtype)

    def prepare(nodes: list, constants: dict) -> Call:
        graph = helper.make_graph(
            nodes,
            work["op"],
            [helper.make_tensor_value_info(name, kind, x.shape) for name, x in arrays.items()],
            [helper.make_tensor_value_info("y", kind, output.shape)],
            [
                numpy_helper.from_array(np.array(value, np.int64), name)
                for name, value in constants.items()
            ],
        )
        model = helper.make_model(graph, ir_version=10, opset_imports=[helper.make_opsetid("", 21)])
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = os.cpu_count()
        session = onnxruntime.InferenceSession(
            model.SerializeToString(), options, ["CPUExecutionProvider"]
        )
        binding = session.io_binding()
        for name, array in arrays.items():
            binding.bind_cpu_input(name, array)
        binding.bind_output("y", "cpu", 0, output.dtype, output.shape, output.ctypes.data)
        return lambda: session.run_with_iobinding(binding)

    return [prepare(*spelling) for spelling in onnx_spellings(work, list(arrays))]


def microseconds(call: Call) -> float:
    """The median of 20 samples, after a warm-up."""
    timer = timeit.Timer(call)
    calls, seconds = timer.autorange()
    calls = math.ceil(0.03 * calls / seconds)
    return 1e6 * median(timer.repeat(20, calls)) / calls


def measure(workload: dict, expected: bytes) -> dict[str, float]:
    """Each peer's time in its fastest spelling, all of which must give `expected`."""
    torch.set_num_threads(os.cpu_count())
    work, dtype = workload["work"], DTYPES[workload["dtype"]]
    inputs = make_inputs(work, dtype)
    output: np.ndarray = np.empty(output_shape(work, inputs), dtype)

    def checked(peer: str, call: Call) -> float:
        # Idle workers spin for a while, and would take a core from the next contender.
        time.sleep(0.3)
        output.fill(255)
        taken = microseconds(call)
        if output.tobytes() != expected:
            raise SystemExit(f"{peer} has another result for {workload['name']}")
        return taken

    return {
        peer: min(checked(peer, call) for call in calls(work, inputs, output))
        for peer, calls in [("PyTorch", in_pytorch), ("ONNX Runtime", in_onnx_runtime)]
    }
