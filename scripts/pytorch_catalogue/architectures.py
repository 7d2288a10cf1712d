"""Common architectures of torchvision and transformers, at small sizes and with random weights."""

import contextlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import torch
from torch import nn

from pytorch_catalogue.saving import save_both_forms

_SIZES = {
    "vocab_size": 64,
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "intermediate_size": 48,
    "max_position_embeddings": 40,
    "pad_token_id": 0,
    "bos_token_id": 1,
    "eos_token_id": 2,
    "use_cache": False,
}
_GROUPED = {"num_key_value_heads": 2, "head_dim": 8}
_TWO_STACKS = {"decoder_layers": 2, "decoder_attention_heads": 4, "encoder_ffn_dim": 48, "decoder_ffn_dim": 48}
_PATCHES = {"image_size": 32, "patch_size": 8}
_TEXT_MODELS: dict[str, dict[str, Any]] = {
    "albert": {"embedding_size": 16},
    "bart": _TWO_STACKS,
    "bert": {},
    "bloom": {},
    "deberta-v2": {"relative_attention": True, "pos_att_type": ["p2c", "c2p"], "position_buckets": 8},
    "distilbert": {"hidden_dim": 48},
    "falcon": {},
    "gemma2": _GROUPED | {"sliding_window": 4},
    "gpt2": {},
    "gpt_neox": {},
    "gptj": {"rotary_dim": 4},
    "llama": _GROUPED,
    "mamba": {"state_size": 4},
    "mistral": _GROUPED | {"sliding_window": 4},
    "mixtral": _GROUPED | {"num_local_experts": 4},
    "modernbert": {"local_attention": 4, "cls_token_id": 1, "sep_token_id": 2},
    "opt": {"ffn_dim": 48, "word_embed_proj_dim": 32},
    "phi3": {},
    "qwen3": _GROUPED,
    "roberta": {},
    "t5": {"d_kv": 8, "d_ff": 48, "num_decoder_layers": 2},
}
_IMAGE_MODELS: dict[str, dict[str, Any]] = {
    "beit": _PATCHES | {"use_relative_position_bias": True},
    "clip_vision_model": _PATCHES,
    "dinov2": {"image_size": 48, "patch_size": 8},
    "siglip_vision_model": _PATCHES,
}
_WITH_OPEN_SIZES = ("bert", "gpt2", "llama", "t5", "resnet", "mobilenet_v3", "convnext")


class _FirstResult(nn.Module):
    """Gives a model of transformers its inputs by name, and returns a plain tensor."""

    def __init__(self, model: nn.Module, *names: str) -> None:
        super().__init__()
        self.model = model
        self.names = names

    def forward(self, *inputs: torch.Tensor) -> torch.Tensor:
        return self.model(**dict(zip(self.names, inputs, strict=True)))[0]


def import_torchvision() -> Any:
    """Its models need none of its compiled operators, which do not load beside every build of PyTorch."""
    try:
        import torchvision
    except RuntimeError:
        for name in ("nms", "qnms"):
            with contextlib.suppress(RuntimeError):
                torch.library.define(f"torchvision::{name}", "(Tensor dets, Tensor scores, float limit) -> Tensor")
        import torchvision
    return torchvision


def _vision_models() -> dict[str, Callable[[], nn.Module]]:
    models = import_torchvision().models
    swin = partial(models.SwinTransformer, [4, 4], 16, [2, 2], [2, 4], [3, 3], num_classes=10)
    stages = [models.convnext.CNBlockConfig(16, 32, 1), models.convnext.CNBlockConfig(32, None, 2)]
    regnet = models.regnet.BlockParams.from_init_params(4, 16, 12.0, 2.0, 8, se_ratio=0.25)
    return {
        "alexnet": lambda: models.alexnet().features,
        "convnext": lambda: models.ConvNeXt(stages, layer_scale=0.5, num_classes=10),
        "densenet": lambda: models.DenseNet(8, (2, 2, 2), 16, num_classes=10),
        "efficientnet": lambda: models.efficientnet_b0(num_classes=10),
        "googlenet": lambda: models.GoogLeNet(10, aux_logits=False, transform_input=True, init_weights=False),
        "lraspp": lambda: models.segmentation.lraspp_mobilenet_v3_large(weights_backbone=None, num_classes=3),
        "maxvit": lambda: models.MaxVit((64, 64), 16, 2, [16, 32], [1, 1], 8, 0.1, num_classes=10),
        "mnasnet": lambda: models.mnasnet0_5(num_classes=10),
        "mobilenet_v2": lambda: models.mobilenet_v2(width_mult=0.25, num_classes=10),
        "mobilenet_v3": lambda: models.mobilenet_v3_small(num_classes=10),
        "regnet": lambda: models.RegNet(regnet, num_classes=10),
        "resnet": lambda: models.ResNet(models.resnet.BasicBlock, [1, 1, 1, 1], 10),
        "shufflenet": lambda: models.shufflenet_v2_x0_5(num_classes=10),
        "squeezenet": lambda: models.squeezenet1_1(num_classes=10),
        "swin": swin,
        "swin_v2": partial(swin, block=models.swin_transformer.SwinTransformerBlockV2),
        "vgg": lambda: models.vgg.make_layers([8, "M", 16, "M", 32, 32, "M"], batch_norm=True),
        "vit": lambda: models.VisionTransformer(64, 16, 2, 4, 32, 48, num_classes=10),
    }


def _transformer(kind: str, settings: dict[str, Any], *input_names: str) -> nn.Module:
    import_torchvision()
    import transformers

    config = transformers.AutoConfig.for_model(kind, **settings)
    is_decoder = kind in ("gpt2", "llama", "qwen3", "gemma2")
    maker = transformers.AutoModelForCausalLM if is_decoder else transformers.AutoModel
    return _FirstResult(maker.from_config(config), *input_names)


def _images(batch: int = 2, size: int = 64) -> tuple[torch.Tensor, ...]:
    return (torch.randn(batch, 3, size, size),)


def _tokens(count: int, batch: int = 2, length: int = 9) -> tuple[torch.Tensor, ...]:
    """Ids, a mask that hides the end of the first row and, as a third input, ids for a decoder."""
    mask = torch.ones(batch, length, dtype=torch.int64)
    mask[0, -2:] = 0
    return (torch.randint(3, 64, (batch, length)), mask, torch.randint(3, 64, (batch, length)))[:count]


def _architectures() -> Iterator[tuple[str, Callable[[], nn.Module], Callable[..., tuple[torch.Tensor, ...]]]]:
    """Each one's name, what makes it, and what makes its inputs."""
    for name, make in _vision_models().items():
        yield name, make, _images
    for kind, settings in _TEXT_MODELS.items():
        names = ["input_ids", "attention_mask", *(["decoder_input_ids"] if kind in ("bart", "t5") else [])]
        yield kind, partial(_transformer, kind, _SIZES | settings, *names), partial(_tokens, len(names))
    for kind, settings in _IMAGE_MODELS.items():
        yield kind, partial(_transformer, kind, _SIZES | settings, "pixel_values"), partial(_images, size=32)
    speech = _SIZES | {"conv_dim": (8, 8), "conv_stride": (5, 2), "conv_kernel": (10, 3), "num_conv_pos_embeddings": 8}
    yield "wav2vec2", partial(_transformer, "wav2vec2", speech, "input_values"), lambda: (torch.randn(2, 200),)
    speech = _SIZES | _TWO_STACKS | {"num_mel_bins": 8, "max_source_positions": 10, "decoder_start_token_id": 1}
    whisper = partial(_transformer, "whisper", speech, "input_features", "decoder_input_ids")
    yield "whisper", whisper, lambda: (torch.randn(2, 8, 20), *_tokens(1))


def _as_if_trained(model: nn.Module, inputs: tuple[torch.Tensor, ...]) -> nn.Module:
    """Fresh weights of exactly 0 or 1 would hide mistakes, and so would statistics under which the signal fades."""
    norms = [layer for layer in model.modules() if isinstance(layer, nn.BatchNorm2d)]
    model.eval()
    with torch.no_grad():
        for weight in model.parameters():
            if (weight == weight.flatten()[0]).all():
                weight.add_(torch.randn_like(weight) * 0.1)
        for norm in norms:
            norm.train()
            norm.momentum = 0.9
        model(*inputs)
    return model.eval()


def _save(folder: Path, make: Callable[[], nn.Module], inputs: Callable[..., Any], has_open_sizes: bool) -> None:
    torch.manual_seed(0)
    model = _as_if_trained(make(), inputs())
    if not has_open_sizes:
        save_both_forms(folder, model, [inputs()])
        return
    example = inputs()
    is_text = isinstance(model, _FirstResult)
    axes = dict.fromkeys((0, 1) if is_text else (0, 2, 3), torch.export.Dim.AUTO)
    shapes = (axes,) * len(example)
    save_both_forms(folder, model, [example, inputs(3, 13 if is_text else 96)], (shapes,) if is_text else shapes)


def exporters() -> Iterator[tuple[str, Callable[[Path], None]]]:
    """Each case's name, and what saves it in a folder."""
    for name, make, inputs in _architectures():
        yield name, partial(_save, make=make, inputs=inputs, has_open_sizes=False)
        if name in _WITH_OPEN_SIZES:
            yield f"{name}_dynamic", partial(_save, make=make, inputs=inputs, has_open_sizes=True)
