"""Small ONNX networks with random weights."""

import numpy as np

from support.packages import package


class Graph:
    """A network whose input is "image", built one node at a time."""

    def __init__(self, ndim=2):
        self.onnx, self.ndim = package("onnx"), ndim
        self.nodes, self.weights, self.random = [], [], np.random.default_rng(0)

    def add(self, kind, *inputs, **attributes):
        names = [self.constant(x) if isinstance(x, np.ndarray) else x for x in inputs]
        name = f"node{len(self.nodes)}"
        self.nodes.append(self.onnx.helper.make_node(kind, names, [name], **attributes))
        return name

    def constant(self, values):
        self.weights.append(self.onnx.numpy_helper.from_array(values, f"weight{len(self.weights)}"))
        return self.weights[-1].name

    def convolve(self, source, inputs, outputs, pad=1):
        weights = self.random.normal(0, 3 ** (-self.ndim / 2), (outputs, inputs, *[3] * self.ndim))
        bias = self.random.normal(0, 0.3, outputs)
        return self.add(
            "Conv", source, np.float32(weights), np.float32(bias), pads=[pad] * 2 * self.ndim
        )

    def pool(self, source, stride):
        return self.add("MaxPool", source, kernel_shape=stride, strides=stride)

    def unet(self, source, inputs, outputs, strides):
        fine = self.add("Relu", self.convolve(source, inputs, 3))
        if strides:
            coarse = self.unet(self.pool(fine, strides[0]), 3, 3, strides[1:])
            scales = np.float32([1, 1, *strides[0]])
            fine = self.add("Add", fine, self.add("Resize", coarse, "", scales, mode="nearest"))
        return self.convolve(fine, 3, outputs)

    def save(self, path, *outputs, shape=None, inputs=("image",)):
        helper, single = self.onnx.helper, self.onnx.TensorProto.FLOAT
        shape = shape or [1, 1, *"zyx"[-self.ndim :]]
        given = [helper.make_tensor_value_info(name, single, shape) for name in inputs]
        made = [helper.make_tensor_value_info(name, single, None) for name in outputs]
        graph = helper.make_graph(self.nodes, "network", given, made, self.weights)
        opsets = [helper.make_opsetid("", 17), helper.make_opsetid("custom", 1)]
        self.onnx.save(helper.make_model(graph, opset_imports=opsets, ir_version=8), path)
        return path


def at_once(path, array):
    """The outputs for one window, straight from ONNX Runtime."""
    session = package("onnxruntime").InferenceSession(str(path), providers=["CPUExecutionProvider"])
    outputs = session.run(None, {session.get_inputs()[0].name: np.float32(array[None])})
    return np.concatenate([output[0] for output in outputs])
