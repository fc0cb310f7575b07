"""The workloads of layers/workloads.rs in PyTorch and ONNX Runtime, each at its best."""

import math
import os
import time
import timeit
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from statistics import median

import numpy as np
import onnxruntime
import torch
import torch.nn.functional as F
from onnx import helper, numpy_helper

VERSIONS = f"PyTorch {torch.__version__} and ONNX Runtime {onnxruntime.__version__}"
DTYPES = {"U8": np.uint8, "F16": np.float16, "F32": np.float32, "F64": np.float64}

FOCUS = "b c (h i) (w j) -> b (j i c) h w"
PATCHIFY = "b c (h i) (w j) -> b (h w) (i j c)"
PIXEL_SHUFFLE = "b (c i j) h w -> b c (h i) (w j)"
CHANNELS_LAST = "b c h w -> b h w c"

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
    x, side = xs[0], dict(work["sizes"]).get("i", 1)
    calls: list[Call] = [lambda: out.copy_(x.view(split).permute(order))]
    if work["pattern"] == FOCUS:
        parts = [x[..., i::side, j::side] for j in range(side) for i in range(side)]
        joined = out.view(len(x), -1, *parts[0].shape[2:])
        calls.append(lambda: torch.cat(parts, 1, out=joined))
    if work["pattern"] == PIXEL_SHUFFLE:
        calls.append(lambda: F.pixel_shuffle(x, side))
    if work["pattern"] == CHANNELS_LAST:
        calls.append(lambda: x.contiguous(memory_format=torch.channels_last).permute(order))
    if work["pattern"] in (CHANNELS_LAST, PATCHIFY):
        planes = list(zip(out.unbind(-1), x.view(split).permute(order).unbind(-1)))
        calls.append(lambda: [to.copy_(plane) for to, plane in planes])
    return calls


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
    spellings: list[tuple[list, dict]] = [(nodes, {"split": split})]
    (batch, channels, height, width), side = work["shape"], dict(work["sizes"]).get("i", 1)

    def add(steps: list, constants: dict) -> None:
        last = node("Reshape", ["z", "result"], ["y"])
        spellings.append(([*steps, last], constants | {"result": [split[axis] for axis in order]}))

    corners = [(i, j) for j in range(side) for i in range(side)]
    if work["pattern"] == FOCUS:
        parts = [f"part{i}{j}" for i, j in corners]
        cuts = [node("Slice", [*names, f"at_{to}", "end", "axes", "steps"], [to]) for to in parts]
        starts = {f"at_{part}": list(corner) for part, corner in zip(parts, corners)}
        bounds = {"end": [height, width], "axes": [2, 3], "steps": [side, side]}
        add([*cuts, node("Concat", parts, ["z"], axis=1)], starts | bounds)
        picks = [(i * side + j) * channels + c for i, j in corners for c in range(channels)]
        blocks = node("SpaceToDepth", names, ["a"], blocksize=side)
        add([blocks, node("Gather", ["a", "picks"], ["z"], axis=1)], {"picks": picks})
    if work["pattern"] == PIXEL_SHUFFLE:
        add([node("DepthToSpace", names, ["z"], blocksize=side, mode="CRD")], {})
    if work["pattern"] == PATCHIFY:
        steps = [
            node("Transpose", names, ["a"], perm=[0, 2, 3, 1]),
            node("Reshape", ["a", "rows"], ["b"]),
            node("Transpose", ["b"], ["z"], perm=[0, 2, 1, 3]),
        ]
        add(steps, {"rows": [batch * height // side, side, width // side, side * channels]})
    return spellings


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

    calls = []
    for spelling in onnx_spellings(work, list(arrays)):
        # Some operators have no kernel for some dtypes.
        with suppress(onnxruntime.capi.onnxruntime_pybind11_state.NotImplemented):
            calls.append(prepare(*spelling))
    return calls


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
        result = call()
        if (result.numpy() if isinstance(result, torch.Tensor) else output).tobytes() != expected:
            raise SystemExit(f"{peer} has another result for {workload['name']}")
        return taken

    return {
        peer: min(checked(peer, call) for call in calls(work, inputs, output))
        for peer, calls in [("eager PyTorch", in_pytorch), ("ONNX Runtime", in_onnx_runtime)]
    }


def picks(count: int, rows: int) -> torch.Tensor:
    at = torch.arange(count)
    return (at * at * 31 + at * 7 + 1) % rows


ROWS, BEAMS, ELEMENTS = picks(4096, 32000), picks(4, 4), picks(1 << 21, 1 << 21)

# The rows of layers/family.rs: the input's shape, and the spellings.
FAMILY: dict[str, tuple[list[int], list[Callable]]] = {
    "pad_reflect": ([4, 64, 128, 128], [lambda x: F.pad(x, [3] * 4, "reflect")]),
    "pad_zero": ([8, 96, 56, 56], [lambda x: F.pad(x, [0, 1, 0, 1])]),
    "roll": ([8, 56, 56, 96], [lambda x: x.roll((-3, -3), (1, 2))]),
    "frames": ([8, 160000], [lambda x: x.unfold(1, 400, 160).contiguous()]),
    "im2col": (
        [8, 64, 28, 28],
        [
            lambda x: F.unfold(x, 3, padding=1),
            lambda x: F.pad(x, [1] * 4).unfold(2, 28, 1).unfold(3, 28, 1).contiguous(),
        ],
    ),
    "col2im": ([8, 576, 784], [lambda x: F.fold(x, 28, 3, padding=1)]),
    "take_rows": ([32000, 512], [lambda x: x.index_select(0, ROWS), lambda x: F.embedding(ROWS, x)]),
    "take_beams": ([4, 8, 1024, 128], [lambda x: x.index_select(0, BEAMS)]),
    "take_elements": (
        [1 << 21],
        [lambda x: x.index_select(0, ELEMENTS), lambda x: x.take(ELEMENTS), lambda x: x.gather(0, ELEMENTS)],
    ),
    "upsample": (
        [8, 128, 40, 40],
        [
            lambda x: F.interpolate(x, scale_factor=2),
            lambda x: x[:, :, :, None, :, None].expand(-1, -1, -1, 2, -1, 2).contiguous(),
        ],
    ),
    "pool_mean": (
        [8, 64, 112, 112],
        [
            lambda x: F.avg_pool2d(x, 2),
            lambda x: (x[:, :, ::2] + x[:, :, 1::2]).view(-1, 2) @ torch.full([2], 0.25),
        ],
    ),
    "pool_max": ([8, 64, 112, 112], [lambda x: F.max_pool2d(x, 2)]),
    "slice_loop": ([32, 256, 256], [lambda x: torch.cat([x[:, t : t + 1] for t in range(256)], 1)]),
}


def measure_family(name: str, expected: bytes) -> float:
    """PyTorch's time in its fastest spelling. A name ending in `_grad` adds a sum and its gradient."""
    torch.set_num_threads(os.cpu_count())
    shape, spellings = FAMILY[name.removesuffix("_grad")]
    dtype = np.float16 if name == "take_beams" else np.float32
    x = torch.from_numpy(make_inputs({"shape": shape}, dtype)[0])
    if any(spelling(x).numpy().tobytes() != expected for spelling in spellings):
        raise SystemExit(f"PyTorch has another result for {name}")
    if name.endswith("_grad"):
        x.requires_grad_()
        return min(microseconds(lambda: torch.autograd.grad(f(x).sum(), x)) for f in spellings)
    return min(microseconds(lambda: f(x)) for f in spellings)


def rotary(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    a, b = x.transpose(1, 2).chunk(2, -1)
    return torch.cat([a * cos - b * sin, b * cos + a * sin], -1)


def rotary_by_swap(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    x = x.transpose(1, 2)
    swapped = torch.cat(x.chunk(2, -1)[::-1], -1)
    return torch.addcmul(swapped * torch.cat([-sin, sin], -1), x, torch.cat([cos, cos], -1))


def rotary_adjacent(x: torch.Tensor, cos: torch.Tensor, sin: torch.Tensor) -> torch.Tensor:
    pairs = torch.view_as_complex(x.transpose(1, 2).float().unflatten(-1, (-1, 2)))
    turned = pairs * torch.complex(cos.float(), sin.float())
    return torch.view_as_real(turned).flatten(-2).to(x.dtype)


def swiglu(x: torch.Tensor) -> torch.Tensor:
    gate, value = x.chunk(2, -1)
    return F.silu(gate) * value


def lstm_cell(gates: torch.Tensor, c: torch.Tensor) -> torch.Tensor:
    i, f, o, g = gates.chunk(4, -1)
    c = torch.addcmul(f.sigmoid() * c, i.sigmoid(), g.tanh())
    return torch.cat([o.sigmoid() * c.tanh(), c], -1)


def images(x: torch.Tensor, mean: torch.Tensor, std: torch.Tensor) -> torch.Tensor:
    planes = x.permute(0, 3, 1, 2).to(mean.dtype, memory_format=torch.contiguous_format)
    return planes.sub_(mean).div_(std)


# The rows of layers/arithmetic.rs: how many inputs get a gradient, and the spellings.
@cache
def padding(length: int) -> torch.Tensor:
    """The last quarter of a row."""
    return torch.arange(length) >= length * 3 // 4


@cache
def penalty(length: int, dtype: torch.dtype) -> torch.Tensor:
    return padding(length).to(dtype) * -1e4


def layer_norm(x: torch.Tensor, gain: torch.Tensor, bias: torch.Tensor) -> torch.Tensor:
    return F.layer_norm(x, x.shape[-1:], gain.view(-1), bias.view(-1))


def rms_norm_by_hand(x: torch.Tensor, gain: torch.Tensor) -> torch.Tensor:
    return x * torch.rsqrt(x.square().mean(-1, keepdim=True) + 1e-5) * gain


ARITHMETIC: dict[str, tuple[int, list[Callable]]] = {
    "swiglu": (1, [swiglu]),
    "rotary": (1, [rotary, rotary_by_swap]),
    "rotary_adjacent": (1, [rotary_adjacent]),
    "bias_gelu": (2, [lambda x, bias: F.gelu(x + bias)]),
    "lstm_cell": (2, [lstm_cell]),
    "images": (0, [images]),
    "layer_norm": (3, [layer_norm]),
    "rms_norm": (
        2,
        [lambda x, gain: F.rms_norm(x, x.shape[-1:], gain.view(-1), 1e-5), rms_norm_by_hand],
    ),
    "masked_softmax": (
        1,
        [
            lambda x: x.masked_fill(padding(x.shape[-1]), -1e4).softmax(-1),
            lambda x: (x + penalty(x.shape[-1], x.dtype)).softmax(-1),
        ],
    ),
    "log_softmax": (1, [lambda x: x.log_softmax(-1)]),
    "dropout": (1, [lambda x: F.dropout(x, 0.1, training=x.requires_grad)]),
}


def measure_arithmetic(name: str, shapes: list[list[int]], expected: bytes) -> float:
    """As `measure_family`, for a name that has its dtype, and maybe a length, after the row's."""
    torch.set_num_threads(os.cpu_count())
    row, precision = name.removesuffix("_grad").rsplit("_", 1)
    trained, spellings = ARITHMETIC[row.rstrip("_0123456789")]
    dtype = {"f32": torch.float32, "f16": torch.float16}[precision]
    xs = [torch.from_numpy(x) for x in make_inputs({"shapes": shapes}, np.uint8)]
    if row == "images":
        tables = [[124, 116, 104], [58.5, 57, 57.5]]
        xs += [torch.tensor(table, dtype=dtype).view(1, 3, 1, 1) for table in tables]
    else:
        xs = [((x.float() - 125) / 32).to(dtype) for x in xs]
    for spelling in spellings:
        result = spelling(*xs).float().numpy().ravel()
        if not np.allclose(result, np.frombuffer(expected, np.float32), 2e-2, 2e-2):
            raise SystemExit(f"PyTorch has another result for {name}")
    if name.endswith("_grad"):
        leaves = [x.requires_grad_() for x in xs[:trained]]
        return min(microseconds(lambda: torch.autograd.grad(f(*xs).sum(), leaves)) for f in spellings)
    return min(microseconds(lambda: f(*xs)) for f in spellings)


def measure_gather(workload: dict, expected: bytes) -> float:
    """PyTorch's time for a row of layers/gathers.rs, in its fastest spelling."""
    torch.set_num_threads(os.cpu_count())
    work, shape, dtype = workload["work"], workload["shape"], DTYPES[workload["dtype"]]
    axis = work["axis"]

    def with_values(count: int) -> list[torch.Tensor]:
        rows = [count if at == axis else size for at, size in enumerate(shape)]
        return [torch.from_numpy(x) for x in make_inputs({"shapes": [shape, rows]}, dtype)]

    if work["op"] == "assign":
        x, values = with_values(len(range(work["start"], shape[axis], work["step"])))
        calls = [lambda: x.slice_scatter(values, axis, work["start"], None, work["step"])]
    else:
        x, values = with_values(work["indices"][axis])
        at = torch.arange(math.prod(work["indices"])).view(work["indices"])
        indices = ((at * 2654435761 >> 9) % shape[axis]).expand(values.shape)
        values = values.clamp(max=9)
        scatter = x.scatter_add if work.get("update") == "add" else x.scatter
        calls = [lambda: scatter(axis, indices, values)]
        if work["op"] == "gather":
            calls = [lambda: x.gather(axis, indices)]
            if axis == 1 and work["indices"][2] == 1:
                batch = torch.arange(shape[0])[:, None]
                calls.append(lambda: x[batch, indices[..., 0]])
    if any(call().numpy().tobytes() != expected for call in calls):
        raise SystemExit(f"PyTorch has another result for {work}")
    return min(map(microseconds, calls))
