"""Language models and tokenizers that are made on the spot and train in milliseconds."""

import torch
from tokenizers import Tokenizer, decoders, models, pre_tokenizers
from transformers import AutoConfig, AutoModelForCausalLM, PreTrainedTokenizerFast

WORDS = 258
CHATML = (
    "{% for m in messages %}<s>{{ m.role + '\n' + m.content }}</s>{{ '\n' }}{% endfor %}"
    "{{ '<s>assistant\n' if add_generation_prompt else '' }}"
)


def make_tokenizer(template=CHATML):
    """One token for each byte, after <s> and </s>."""
    symbols = ["<s>", "</s>", *sorted(pre_tokenizers.ByteLevel.alphabet())]
    core = Tokenizer(models.BPE({symbol: index for index, symbol in enumerate(symbols)}, []))
    core.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    core.decoder = decoders.ByteLevel()
    return PreTrainedTokenizerFast(
        tokenizer_object=core, bos_token="<s>", eos_token="</s>", chat_template=template
    )


def make_config(kind="llama", **changes):
    sizes = {"hidden_size": 32, "num_hidden_layers": 2, "num_attention_heads": 4}
    sizes |= {"max_position_embeddings": 256, "initializer_range": 0.1}
    if kind != "gpt2":
        sizes |= {"intermediate_size": 48, "num_key_value_heads": 2}
    tokens = {"vocab_size": WORDS, "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
    return AutoConfig.for_model(kind, **sizes | tokens | changes)


def make_model(kind="llama", **changes):
    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(make_config(kind, **changes))
