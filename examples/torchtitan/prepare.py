"""Write the data set and the tokenizer that the recipes read. Nothing is downloaded."""

import argparse
import json
import random
from pathlib import Path
from pydoc_data.topics import topics

from tokenizers import Tokenizer, decoders, models, pre_tokenizers, trainers

VOCABULARY = 2048  # of the debug models
SPECIAL_TOKENS = {"bos_token": "<|begin_of_text|>", "eos_token": "<|end_of_text|>"}


def paragraphs(texts: list[str]) -> list[str]:
    """Shuffled and without repeats, since TorchTitan reads its documents in order."""
    found = sorted({part.strip() for text in texts for part in text.split("\n\n")} - {""})
    random.Random(0).shuffle(found)
    return found


def train_tokenizer(documents: list[str]) -> Tokenizer:
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=list(SPECIAL_TOKENS.values()),
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(documents, trainer)
    return tokenizer


def main() -> None:
    folder = Path("outputs")
    argparse.ArgumentParser(description=__doc__).parse_args()
    documents = paragraphs(list(topics.values()))
    for name in ("data", "tokenizer"):
        (folder / name).mkdir(parents=True, exist_ok=True)
    lines = (json.dumps({"text": document}) + "\n" for document in documents)
    (folder / "data/train.jsonl").write_text("".join(lines))
    train_tokenizer(documents).save(str(folder / "tokenizer/tokenizer.json"))
    (folder / "tokenizer/tokenizer_config.json").write_text(json.dumps(SPECIAL_TOKENS))
    print(f"Wrote {len(documents)} paragraphs of Python's manual and a tokenizer to {folder}/")


if __name__ == "__main__":
    main()
