"""Write the vectors of the models' own libraries. Runs where PyTorch is installed.

Usage: reference.py FOLDER, which holds texts.json and pictures/.
"""

import json
import sys
from pathlib import Path

import numpy as np
import timm
import torch
from PIL import Image
from sentence_transformers import SentenceTransformer
from transformers import AutoImageProcessor

folder = Path(sys.argv[1])
pictures = [Image.open(path).convert("RGB") for path in sorted(folder.glob("pictures/*"))]
found = {}

reader = SentenceTransformer("sentence-transformers/all-MiniLM-L6-v2", device="cpu")
reader.max_seq_length = 512  # the ONNX copy states only its tokenizer's limit
texts = json.loads((folder / "texts.json").read_text())
found["texts"] = reader.encode(texts, batch_size=1)
for name, prompt in (
    ("intfloat/e5-small-v2", "query: "),
    ("sentence-transformers/distiluse-base-multilingual-cased-v2", None),
):
    found[name.partition("/")[2]] = SentenceTransformer(name, device="cpu").encode(
        texts, prompt=prompt, batch_size=1, normalize_embeddings=True
    )

model = timm.create_model("hf-hub:timm/resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
transform = timm.data.create_transform(**timm.data.resolve_model_data_config(model))
with torch.no_grad():
    features = model(torch.stack([transform(picture) for picture in pictures]))
found["pictures"] = torch.nn.functional.normalize(features).numpy()

for name in ("facebook/dinov2-small", "google/vit-base-patch16-224", "microsoft/resnet-50"):
    processor = AutoImageProcessor.from_pretrained(name, backend="pil")
    found[name.partition("/")[0]] = processor(pictures, return_tensors="np")["pixel_values"]

np.savez(folder / "reference.npz", **found)
