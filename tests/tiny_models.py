"""ONNX models of a few kilobytes, laid out as a hub's are."""

import json
import string

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper
from tokenizers import Tokenizer, models, normalizers, pre_tokenizers, processors

TEXT_WIDTH, PICTURE_WIDTH, SIDE = 64, 48, 16
_LETTERS = string.ascii_lowercase + string.digits
_PAIRS = [first + second for first in _LETTERS for second in _LETTERS]
_PIECES = [*_LETTERS, *_PAIRS]
VOCABULARY = ["[PAD]", "[UNK]", "[CLS]", "[SEP]", *_PIECES, *(f"##{piece}" for piece in _PIECES)]


def write_json(path, content):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(json.dumps(content))


def save_graph(path, nodes, inputs, outputs, weights, **options):
    """`inputs` maps names to (type, shape), and `weights` maps names to arrays."""
    graph = helper.make_graph(
        nodes,
        "tiny",
        [helper.make_tensor_value_info(name, *kind) for name, kind in inputs.items()],
        [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs],
        [numpy_helper.from_array(array, name) for name, array in weights.items()],
    )
    path.parent.mkdir(parents=True, exist_ok=True)
    model = helper.make_model(graph, ir_version=8, opset_imports=[helper.make_opsetid("", 17)])
    onnx.save(model, path, **options)


def token_table(seed=0):
    return np.random.default_rng(seed).normal(size=(len(VOCABULARY), TEXT_WIDTH)).astype("f4")


def text_model(folder, seed=0, limit=128, shape=("batch", "tokens"), pooled=False, **options):
    """Texts that share words get near vectors. A token is a pair of letters or digits.

    Its vector is its row of `token_table` plus the mean row of all unmasked tokens.
    """
    tokenizer = Tokenizer(models.WordPiece({t: i for i, t in enumerate(VOCABULARY)}))
    tokenizer.normalizer = normalizers.BertNormalizer()
    tokenizer.pre_tokenizer = pre_tokenizers.BertPreTokenizer()
    tokenizer.post_processor = processors.BertProcessing(("[SEP]", 3), ("[CLS]", 2))
    tokenizer.enable_padding(length=40)  # as real ones do; it must not reach the vectors
    write_json(folder / "tokenizer_config.json", {"model_max_length": limit})
    tokenizer.save(str(folder / "tokenizer.json"))
    node = helper.make_node
    nodes = [
        node("Gather", ["table", "input_ids"], ["rows"]),
        node("Cast", ["attention_mask"], ["flat_mask"], to=TensorProto.FLOAT),
        node("Unsqueeze", ["flat_mask", "two"], ["mask"]),
        node("Mul", ["rows", "mask"], ["masked"]),
        node("ReduceSum", ["masked", "one"], ["sum"]),
        node("ReduceSum", ["mask", "one"], ["count"]),
        node("Div", ["sum", "count"], ["context"]),
        node("Add", ["rows", "context"], ["last_hidden_state"]),
        node("ReduceMin", ["rows"], ["sentence_embedding"], axes=[1], keepdims=0),
    ]
    save_graph(
        folder / "onnx/model.onnx",
        nodes,
        dict.fromkeys(["input_ids", "attention_mask"], (TensorProto.INT64, shape)),
        ["last_hidden_state", "sentence_embedding"][: 1 + pooled],
        {"table": token_table(seed), "one": np.array([1]), "two": np.array([2])},
        **options,
    )
    return folder


def picture_model(folder, batch="batch"):
    """The vector is the picture at 4 x 4 pixels in three colors, with levels from -1 to 1."""
    write_json(
        folder / "preprocessor_config.json",
        {"size": {"height": SIDE, "width": SIDE}, "image_mean": [0.5] * 3, "image_std": [0.5] * 3},
    )
    nodes = [
        helper.make_node(
            "AveragePool",
            ["pixel_values"],
            ["last_hidden_state"],
            kernel_shape=[4, 4],
            strides=[4, 4],
        ),
        helper.make_node("Flatten", ["last_hidden_state"], ["pooler_output"]),
    ]
    inputs = {"pixel_values": (TensorProto.FLOAT, [batch, 3, SIDE, SIDE])}
    save_graph(folder / "model.onnx", nodes, inputs, ["last_hidden_state", "pooler_output"], {})
    return folder
