"""SigLIP's prompts, and their tokens."""

from collections.abc import Sequence
from pathlib import Path

import numpy as np

from tagjax.errors import InputError

PROMPTS = "this is a photo of {}.", "{}", "a photo of the {}."  # SigLIP has only the first.


def tokenize(path: Path, texts: Sequence[str], length: int = 64) -> np.ndarray:
    """SigLIP's tokens [texts, length] from tokenizer.json. It was trained with </s> as padding."""
    return _tokenize(path, texts, "</s>", length)


def tokenize_gemma(path: Path, texts: Sequence[str], length: int = 64) -> np.ndarray:
    """SigLIP 2's tokens [texts, length]. It was trained on lower case, as its file omits to say."""
    return _tokenize(path, [text.lower() for text in texts], "<pad>", length)


def _tokenize(path: Path, texts: Sequence[str], padding: str, length: int) -> np.ndarray:
    import tokenizers

    try:
        tokenizer = tokenizers.Tokenizer.from_file(str(path))
    except Exception as error:  # The library raises a bare Exception.
        raise InputError(f"{path} is damaged ({error}); delete it and fetch it again.") from error
    if (pad_id := tokenizer.token_to_id(padding)) is None:
        raise InputError(f"{path} is another model's: it has no token {padding}.")
    tokenizer.enable_truncation(length)
    tokenizer.enable_padding(length=length, pad_id=pad_id, pad_token=padding)
    encoded = tokenizer.encode_batch(list(texts))
    return np.array([text.ids for text in encoded], np.int32).reshape(-1, length)
