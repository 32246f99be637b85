"""A text to tokens, and the tokens' vectors to one, as the model's own settings say."""

from collections.abc import Callable
from typing import Any

import numpy as np

from vicinal.base.arrays import Floats
from vicinal.base.errors import InputError
from vicinal.base.wording import listing
from vicinal.data.pretrained.model import POOLING, ModelFiles, OnnxGraph, library

TOKENS = "input_ids"
_INPUTS = {TOKENS, "attention_mask", "token_type_ids", "position_ids"}
_OUTPUTS = ("sentence_embedding", "text_embeds", "token_embeddings", "last_hidden_state")
# In the order in which they are joined.
_POOLINGS: dict[str, Callable[[Floats], Floats]] = {
    "cls": lambda tokens: tokens[0],
    "max": lambda tokens: tokens.max(0),
    "mean": lambda tokens: tokens.mean(0),
    "mean_sqrt_len_tokens": lambda tokens: tokens.sum(0) / len(tokens) ** 0.5,
    "weightedmean": lambda tokens: np.average(tokens, 0, np.arange(1, len(tokens) + 1)),
    "lasttoken": lambda tokens: tokens[-1],
}
_PLAIN_MODULES = ("Transformer", "Pooling", "Normalize")
_POSITIONS_FROM_TWO = ("camembert", "mpnet", "roberta", "xlm-roberta")
_USUAL_LIMIT = 512
_NO_LIMIT = 10**6  # tokenizers without a limit state a huge one
_MOST_CHARACTERS_A_TOKEN = 200


class TextModel:
    """`limit` is the number of tokens that it reads. A `prompt` replaces the model's default."""

    sample = "a sample"

    def __init__(self, files: ModelFiles, graph: OnnxGraph, prompt: str) -> None:
        if others := sorted(set(graph.inputs) - _INPUTS):
            raise files.unsupported(
                f"takes {listing(others)} besides the text",
                "Give the path of an ONNX file for texts or pictures alone, such as "
                "text_model.onnx or vision_model.onnx.",
            )
        if "tokenizer.json" not in files.settings:
            raise InputError(
                f"{files.label} has no tokenizer.json. Put the model's own beside its ONNX file, "
                "or choose another model."
            )
        self._files, self._graph = files, graph
        self.output = graph.choose_output(_OUTPUTS)
        with files.reading("tokenizer.json"):
            text = (files.folder / files.settings["tokenizer.json"]).read_text("utf-8-sig")
            self._tokenizer = library("tokenizers").Tokenizer.from_str(text)
        with files.reading("the settings"):
            self._fixed_length = graph.inputs[TOKENS][1]
            if self._fixed_length and "attention_mask" not in graph.inputs:
                raise files.unsupported("takes texts of one length without an attention mask")
            self.limit = min(self._stated_limit(), self._fixed_length or _NO_LIMIT)
            self._filler = int((self._tokenizer.padding or {}).get("pad_id", 0))
            self._tokenizer.no_padding()
            self._tokenizer.enable_truncation(self.limit)
            self._lower = bool(files.read("sentence_bert_config.json").get("do_lower_case"))
            self._prompt = prompt or _default_prompt(files)
            if self._prompt and not files.read(POOLING).get("include_prompt", True):
                raise files.unsupported("leaves its prompt out of the pooling")
            self._poolings = _poolings(files)
            modules = [each["type"].rpartition(".")[2] for each in files.read("modules.json")]
        self._later_layers = [name for name in modules if name not in _PLAIN_MODULES]

    def prepare(self, text: str) -> tuple[str, bytes]:
        """The text as the tokenizer gets it, and the bytes that identify it."""
        # One character too many shows `embed` that the text was cut.
        text = (self._prompt + text).strip()[: self.limit * _MOST_CHARACTERS_A_TOKEN + 1]
        text = text.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        return text, text.encode()

    def embed(self, text: str) -> tuple[Floats, bool]:
        """The vector of a prepared text, and whether the text was cut."""
        with self._files.reading("tokenizer.json"):
            encoded = self._tokenizer.encode(text.lower() if self._lower else text)
        ids = encoded.ids or [self._filler]
        places = np.arange(self._fixed_length or len(ids))
        inputs = {
            TOKENS: np.array(ids + [self._filler] * (len(places) - len(ids))),
            "attention_mask": places < len(ids),
            "token_type_ids": np.zeros_like(places),
            "position_ids": places,
        }
        cut = bool(encoded.overflowing) or len(text) > self.limit * _MOST_CHARACTERS_A_TOKEN
        return self._pooled(self._graph.run(inputs, self.output), len(ids)), cut

    def _pooled(self, output: Floats, n_tokens: int) -> Floats:
        if output.ndim == 1:
            return output
        hint = "Export the whole model with scripts/export_text.py, in the clone of vicinal."
        if self._later_layers:
            raise self._files.unsupported(
                f"has the layers {listing(self._later_layers)} outside its ONNX file", hint
            )
        if output.ndim > 2 or self.output == "logits":
            raise self._files.unsupported("predicts words and gives no vectors", hint)
        return np.concatenate([pool(output[:n_tokens]) for pool in self._poolings])

    def _stated_limit(self) -> int:
        config = self._files.read("config.json")
        positions = config.get("max_position_embeddings") or _NO_LIMIT
        if positions < _NO_LIMIT and config.get("model_type") in _POSITIONS_FROM_TWO:
            positions -= 2
        stated = (
            self._files.read("sentence_bert_config.json").get("max_seq_length")
            or self._files.read("tokenizer_config.json").get("model_max_length")
            or _NO_LIMIT
        )
        if min(stated, positions) < _NO_LIMIT:
            return int(min(stated, positions))
        return (self._tokenizer.truncation or {}).get("max_length", _USUAL_LIMIT)


def _default_prompt(files: ModelFiles) -> str:
    settings = files.read("config_sentence_transformers.json")
    name = settings.get("default_prompt_name")
    return str(settings["prompts"][name]) if name else ""


def _poolings(files: ModelFiles) -> list[Callable[[Floats], Floats]]:
    settings: dict[str, Any] = files.read(POOLING)
    # Older settings have a flag for each, such as pooling_mode_cls_token.
    flags = {key.removeprefix("pooling_mode_") for key, is_set in settings.items() if is_set}
    flagged = [name for name in _POOLINGS if flags & {name, f"{name}_token", f"{name}_tokens"}]
    named = settings.get("pooling_mode") or flagged or "mean"
    names = [named] if isinstance(named, str) else named
    if unknown := [name for name in names if name not in _POOLINGS]:
        raise files.unsupported(f"pools its tokens by {listing(unknown)}")
    return [_POOLINGS[name] for name in names]
