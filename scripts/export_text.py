"""Export a sentence-transformers model, with all its layers, to a folder that `--embed` takes.

pip install sentence-transformers onnx onnxscript    # brings PyTorch, so use another environment
python scripts/export_text.py intfloat/e5-small-v2 e5
"""

import argparse
from pathlib import Path

import torch
from sentence_transformers import SentenceTransformer


class WholeModel(torch.nn.Module):
    """The library's own ONNX export stops before the pooling, and so before any Dense layer."""

    def __init__(self, model):
        super().__init__()
        self.model = model

    def forward(self, input_ids, attention_mask):
        features = {"input_ids": input_ids, "attention_mask": attention_mask}
        return self.model(features)["sentence_embedding"]


def export(name, folder):
    model = SentenceTransformer(name, device="cpu").float()
    sample = model.tokenizer(["A sample of a few words."], return_tensors="pt")
    program = torch.onnx.export(
        WholeModel(model).eval(),
        (sample["input_ids"], sample["attention_mask"]),
        input_names=["input_ids", "attention_mask"],
        output_names=["sentence_embedding"],
        dynamic_shapes=[{1: torch.export.Dim.DYNAMIC}] * 2,
        verbose=False,
    )
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    model.save(str(folder), create_model_card=False)  # for the tokenizer and the settings
    for weights in folder.rglob("*.safetensors"):
        weights.unlink()
    program.save(folder / "model.onnx")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("name", help="a folder, or a hub's model such as intfloat/e5-small-v2")
    parser.add_argument("folder", type=Path, help="a new or empty folder")
    arguments = parser.parse_args()
    if arguments.folder.is_file() or any(arguments.folder.glob("*")):
        parser.error(f"{arguments.folder} is in use. Choose a new folder.")
    export(arguments.name, arguments.folder)
