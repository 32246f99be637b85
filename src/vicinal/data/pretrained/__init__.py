"""Texts and pictures to vectors, by a pretrained ONNX model from a hub or a folder.

`opening` turns a name into the files of a `model`, and downloads them if need be. `text` and
`picture` know what goes into its graph and what comes out, and `embedder` drives those.
"""

from vicinal.data.pretrained.embedder import Embedder
from vicinal.data.pretrained.opening import open_embedder, reopen_embedder

__all__ = ["Embedder", "open_embedder", "reopen_embedder"]
