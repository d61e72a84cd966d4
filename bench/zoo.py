"""Nine Hugging Face models with random weights, each with a batch to train on.

At full size they have their namesakes' widths and few layers. The tests use the small ones.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import torch
import transformers
from torch import Tensor, nn


@dataclass
class Example:
    model: nn.Module
    inputs: dict[str, Tensor]
    target: Tensor | None = None  # for a model that does not compute its own loss

    def to(self, device: str) -> "Example":
        inputs = {name: tensor.to(device) for name, tensor in self.inputs.items()}
        target = None if self.target is None else self.target.to(device)
        return Example(self.model.to(device).train(), inputs, target)

    def forward(self, module: nn.Module) -> tuple[Tensor, Tensor]:
        """The loss and the prediction."""
        result = module(**self.inputs)
        if self.target is None:
            return result.loss, result.logits
        return nn.functional.mse_loss(result.sample, self.target), result.sample


def text(model: Any, small: bool) -> Example:
    """Two sequences, of which the second ends in padding."""
    length = 16 if small else 256
    ids = torch.randint(0, model.config.vocab_size, (2, length))
    mask = torch.ones_like(ids)
    mask[1, -length // 4 :] = 0
    labels = ids.masked_fill(mask == 0, -100)
    return Example(model, {"input_ids": ids, "attention_mask": mask, "labels": labels})


def images(model: Any, batch: int, size: int) -> Example:
    labels = torch.randint(0, model.config.num_labels, (batch,))
    return Example(model, {"pixel_values": torch.randn(batch, 3, size, size), "labels": labels})


def transformer(small: bool, width: int, inner: int, heads: int) -> dict[str, Any]:
    return {
        "hidden_size": 32 if small else width,
        "intermediate_size": 48 if small else inner,
        "num_attention_heads": 4 if small else heads,
        "num_hidden_layers": 2,
    }


def decoder(small: bool, width: int, inner: int, heads: int, kv_heads: int) -> dict[str, Any]:
    return transformer(small, width, inner, heads) | {
        "num_key_value_heads": 2 if small else kv_heads,
        "vocab_size": 100 if small else 32000,
        "tie_word_embeddings": True,
        "use_cache": False,
    }


def gpt2(small: bool) -> Example:
    """GPT-2 small."""
    config = transformers.GPT2Config(n_layer=2, use_cache=False)
    if small:
        config.update({"n_embd": 32, "n_head": 4, "vocab_size": 100})
    model = transformers.GPT2LMHeadModel(config)
    model.loss_type = "ForCausalLM"
    return text(model, small)


def llama(small: bool) -> Example:
    """SmolLM2-360M."""
    config = transformers.LlamaConfig(**decoder(small, 960, 2560, 15, 5))
    return text(transformers.LlamaForCausalLM(config), small)


def qwen3(small: bool) -> Example:
    """Qwen3-0.6B, with a smaller vocabulary."""
    config = transformers.Qwen3Config(
        **decoder(small, 1024, 3072, 16, 8), head_dim=16 if small else 128
    )
    return text(transformers.Qwen3ForCausalLM(config), small)


def qwen3_moe(small: bool) -> Example:
    """The same with 16 experts as wide as Qwen3-30B-A3B's, of which a token uses four."""
    config = transformers.Qwen3MoeConfig(
        **decoder(small, 1024, 3072, 16, 8),
        moe_intermediate_size=24 if small else 768,
        num_experts=16,
        num_experts_per_tok=4,
        output_router_logits=True,
    )
    return text(transformers.Qwen3MoeForCausalLM(config), small)


def bert(small: bool) -> Example:
    """BERT base, predicting masked words."""
    config = transformers.BertConfig(
        **transformer(small, 768, 3072, 12), vocab_size=100 if small else 30522
    )
    return text(transformers.BertForMaskedLM(config), small)


def t5(small: bool) -> Example:
    """T5 small."""
    config = transformers.T5Config(num_layers=2, decoder_start_token_id=0, use_cache=False)
    if small:
        config.update({"d_model": 32, "d_kv": 8, "d_ff": 48, "num_heads": 4, "vocab_size": 100})
    return text(transformers.T5ForConditionalGeneration(config), small)


def vit(small: bool) -> Example:
    """ViT-B/16."""
    size = 32 if small else 224
    config = transformers.ViTConfig(
        **transformer(small, 768, 3072, 12), image_size=size, num_labels=10
    )
    return images(transformers.ViTForImageClassification(config), 4, size)


def resnet(small: bool) -> Example:
    """ResNet-50, with two blocks in each stage."""
    config = transformers.ResNetConfig(depths=[2, 2, 2, 2], num_labels=10)
    if small:
        config.update({"embedding_size": 8, "hidden_sizes": [16, 32], "depths": [2, 1]})
    return images(transformers.ResNetForImageClassification(config), 4, 32 if small else 224)


def unet(small: bool) -> Example:
    """The DDPM UNet for CIFAR-10, with three levels of one block each."""
    from diffusers import UNet2DModel

    size = 8 if small else 32
    widths = (8, 16) if small else (128, 256, 256)
    plain = len(widths) - 2
    model = UNet2DModel(
        sample_size=size,
        block_out_channels=widths,
        layers_per_block=1,
        down_block_types=("DownBlock2D", "AttnDownBlock2D") + ("DownBlock2D",) * plain,
        up_block_types=("UpBlock2D",) * plain + ("AttnUpBlock2D", "UpBlock2D"),
        attention_head_dim=8 if small else 256,
        norm_num_groups=4 if small else 32,
    )
    noisy, noise = torch.randn(2, 4, 3, size, size)
    return Example(model, {"sample": noisy, "timestep": torch.randint(0, 1000, (4,))}, noise)


MODELS: dict[str, Callable[[bool], Example]] = {
    build.__name__: build for build in (gpt2, llama, qwen3, qwen3_moe, bert, t5, vit, resnet, unet)
}
