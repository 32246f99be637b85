"""Texts and pictures to vectors, by a pretrained ONNX model from a hub or a folder.

`opening` turns a name into `files`, fetched by `hub` if need be. `graph` runs them, `text` and
`picture` know what goes in and comes out, and `embedder` drives those through the `cache`.
"""

from vicinal.data.pretrained.embedder import Embedder
from vicinal.data.pretrained.opening import open_embedder, reopen_embedder

__all__ = ["Embedder", "open_embedder", "reopen_embedder"]
