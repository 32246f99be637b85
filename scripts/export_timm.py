"""Export a timm picture model to a folder that `--embed` takes.

pip install timm onnx onnxscript    # brings PyTorch, so use an environment of its own
python scripts/export_timm.py timm/resnet18.a1_in1k resnet18
"""

import argparse
import json
from pathlib import Path

import timm
import torch


def export(name, folder):
    # Without its classifier, the model gives its pooled features.
    model = timm.create_model(f"hf-hub:{name}", pretrained=True, num_classes=0).eval()
    settings = timm.data.resolve_model_data_config(model)
    program = torch.onnx.export(
        model,
        (torch.zeros(1, *settings["input_size"]),),
        input_names=["pixel_values"],
        output_names=["pooler_output"],
        verbose=False,
    )
    for node in program.model.graph.all_nodes():
        node.metadata_props.clear()  # stack traces, with this machine's paths
    folder.mkdir(parents=True, exist_ok=True)
    program.save(folder / "model.onnx")
    config = {"source": name, "pretrained_cfg": settings}
    (folder / "config.json").write_text(json.dumps(config, indent=2) + "\n")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("name", help="the model at the hub, such as timm/resnet18.a1_in1k")
    parser.add_argument("folder", type=Path, help="a new or empty folder")
    arguments = parser.parse_args()
    if arguments.folder.is_file() or any(arguments.folder.glob("*")):
        parser.error(f"{arguments.folder} is in use. Choose a new folder.")
    export(arguments.name, arguments.folder)
