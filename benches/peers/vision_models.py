"""The models of pictures that `export.py` writes.

DETR, DINOv2, ViT and the backbone of Faster R-CNN are pretrained. All other weights are seeded and random.
Between them the models use both of PyTorch's exporters, opsets 11 to 20, and fixed and dynamic axes.
"""

from pathlib import Path
from typing import Any

# It comes first because it turns the libraries' telemetry off.
from networks import Builder, Feed, photo

# isort: split
import timm
import torch
import torchvision
import transformers
from torch import nn
from torch.nn import functional

PICTURE_AXES = {0: "batch", 2: "height", 3: "width"}


def export(
    case: Path,
    module: nn.Module,
    inputs: Feed,
    outputs: list[str],
    opset: int,
    dynamic: dict[int, str] | None = None,
) -> Feed:
    """Writes the case's model, whose first input may have dynamic axes, and returns the inputs.

    Opsets below 18 are written by the TorchScript exporter, and later ones by torch.export.
    """
    options: dict[str, Any] = {"dynamo": opset >= 18}
    if dynamic and options["dynamo"]:
        options["dynamic_shapes"] = (dict.fromkeys(dynamic, torch.export.Dim.AUTO),)
    elif dynamic:
        options["dynamic_axes"] = {next(iter(inputs)): dynamic}
    with torch.no_grad():
        torch.onnx.export(
            module.eval(),
            tuple(torch.from_numpy(value) for value in inputs.values()),
            case / "model.onnx",
            input_names=list(inputs),
            output_names=outputs,
            opset_version=opset,
            external_data=False,
            verbose=False,
            **options,
        )
    return inputs


class Outputs(nn.Module):  # type: ignore[misc]  # PyTorch's types are skipped.
    """A model that returns a dictionary, as one that returns some of its entries."""

    def __init__(self, model: nn.Module, names: list[str]) -> None:
        """Wraps a model of one input."""
        super().__init__()
        self.model, self.names = model, names

    def forward(self, x: torch.Tensor) -> tuple[torch.Tensor, ...]:
        """Returns the entries in the order of their names."""
        result = self.model(x)
        return tuple(result[name] for name in self.names)


def pretrained(
    kind: str, name: str, outputs: list[str], size: int, opset: int, dynamic: dict[int, str] | None = None
) -> Builder:
    """Returns the builder of a Hugging Face model."""

    def build(case: Path) -> Feed:
        model = getattr(transformers, kind).from_pretrained(name, attn_implementation="eager")
        return export(case, Outputs(model, outputs), {"x": photo(size)}, outputs, opset, dynamic)

    return build


def settled(model: nn.Module, *inputs: torch.Tensor) -> nn.Module:
    """Fits the batch normalisations of a random network to an input, so that its signal does not fade."""
    for layer in model.modules():
        if isinstance(layer, nn.modules.batchnorm._BatchNorm):
            layer.momentum = 1.0
    with torch.no_grad():
        model.train()(*inputs)
    return model


def faster_rcnn(case: Path) -> Feed:
    """Builds a two-stage detector, with TopK, NonMaxSuppression and RoiAlign inside the graph."""
    detection = torchvision.models.detection
    backbone = detection.backbone_utils.resnet_fpn_backbone(backbone_name="resnet18", weights=None)
    weights = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).state_dict()
    backbone.body.load_state_dict(weights)
    limits = {"rpn_post_nms_top_n_test": 300, "box_detections_per_img": 20}
    model = detection.FasterRCNN(backbone, 21, 320, image_mean=[0] * 3, image_std=[1] * 3, **limits)
    # Scores that lie far apart are ranked alike by every runtime.
    nn.init.normal_(model.rpn.head.cls_logits.weight, std=0.1)
    nn.init.normal_(model.roi_heads.box_predictor.cls_score.weight, std=0.1)
    return export(
        case, model, {"x": photo(320)}, ["boxes", "labels", "scores"], 11, {2: "height", 3: "width"}
    )


class UNet(nn.Module):  # type: ignore[misc]
    """A segmenter that climbs back by transposed convolutions and linear resizing, in 2 or 3 dimensions."""

    def __init__(self, rank: int, channels: int, widths: list[int]) -> None:
        """Makes a level for each width."""
        super().__init__()
        conv, transposed, norm, pool = (
            getattr(nn, f"{name}{rank}d") for name in ("Conv", "ConvTranspose", "BatchNorm", "MaxPool")
        )

        def block(before: int, after: int) -> nn.Module:
            first = conv(before, after, 3, padding=1), norm(after), nn.ReLU()
            return nn.Sequential(*first, conv(after, after, 3, padding=1), norm(after), nn.ReLU())

        self.mode, self.pool = {2: "bilinear", 3: "trilinear"}[rank], pool(2)
        self.down = nn.ModuleList(map(block, [channels, *widths], widths))
        levels = list(zip(widths[:0:-1], widths[-2::-1], strict=True))
        # Kernels that tile the output alternate with ones that overlap.
        self.grow = nn.ModuleList(
            transposed(deep, wide, 2 + 2 * (level % 2), stride=2, padding=level % 2)
            for level, (deep, wide) in enumerate(levels[:-1])
        )
        self.up = nn.ModuleList(block(2 * wide, wide) for _, wide in levels[:-1])
        self.last = block(widths[0] + widths[1], widths[0])
        self.head = conv(widths[0], 4, 1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Returns the scores of four classes for each pixel."""
        skips = []
        for level, down in enumerate(self.down):
            x = down(self.pool(x) if level else x)
            skips.append(x)
        for grow, up, skip in zip(self.grow, self.up, skips[-2:0:-1], strict=True):
            x = up(torch.cat([skip, grow(x)], 1))
        x = functional.interpolate(x, scale_factor=2, mode=self.mode)
        return self.head(self.last(torch.cat([skips[0], x], 1)))


def unet(opset: int, dynamic: dict[int, str] | None = None) -> Builder:
    """Returns the builder of a U-Net for pictures."""

    def build(case: Path) -> Feed:
        x = photo(256)
        model = settled(UNet(2, 3, [16, 32, 64, 128, 256]), torch.from_numpy(x))
        return export(case, model, {"x": x}, ["scores"], opset, dynamic)

    return build


def unet_3d(case: Path) -> Feed:
    """Builds a U-Net for volumes."""
    x = torch.randn(1, 1, 32, 32, 32)
    return export(case, settled(UNet(3, 1, [16, 32, 64, 128]), x), {"x": x.numpy()}, ["scores"], 17)


class Warp(nn.Module):  # type: ignore[misc]
    """Aligns features as networks for video do: AffineGrid, GridSample and DepthToSpace."""

    def __init__(self) -> None:
        """Makes the layers."""
        super().__init__()
        self.features, self.flow = nn.Conv2d(12, 32, 3, padding=1), nn.Conv2d(32, 2, 3, padding=1)
        self.pose, self.detail = nn.Linear(32, 6), nn.Conv2d(32, 48, 3, padding=1)

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        """Returns a picture of twice the size."""
        features = self.features(functional.pixel_unshuffle(x, 2)).relu()
        pose = torch.eye(2, 3) + self.pose(features.mean((2, 3))).view(-1, 2, 3)
        grid = functional.affine_grid(pose, features.shape, align_corners=False)
        grid = grid + self.flow(features).permute(0, 2, 3, 1) / 16
        warped = functional.grid_sample(features, grid, padding_mode="border", align_corners=False)
        enlarged = functional.interpolate(x, scale_factor=2, mode="bicubic")
        return enlarged + functional.pixel_shuffle(self.detail(warped), 4)


DETECTIONS = ["logits", "pred_boxes"]
MODELS: dict[str, Builder] = {
    "detr": pretrained(
        "DetrForObjectDetection", "facebook/detr-resnet-50", DETECTIONS, 384, 17, PICTURE_AXES
    ),
    "faster_rcnn": faster_rcnn,
    "dinov2": pretrained(
        "AutoModel", "facebook/dinov2-small", ["last_hidden_state"], 224, 18, {2: "h", 3: "w"}
    ),
    "vit": pretrained(
        "ViTForImageClassification", "google/vit-base-patch16-224", ["logits"], 224, 13, {0: "n"}
    ),
    "unet": unet(18),
    "unet_opset11": unet(11, PICTURE_AXES),
    "unet_3d": unet_3d,
    "warp": lambda case: export(case, Warp(), {"x": photo(256)}, ["y"], 20),
}
