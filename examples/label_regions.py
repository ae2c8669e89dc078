"""Labels regions of a photograph with one pass of an ImageNet classifier.

ResNet-18 ends by averaging its last feature map over the whole image. Averaging over a box instead,
with RoIAlign, gives that box the nearest of ImageNet's 1000 classes. Needs timm and scikit-image,
and downloads 47 MB of weights.
"""

import argparse
from pathlib import Path

import skimage.data
import timm
import torch
from PIL import Image, ImageDraw, ImageFont
from timm.data import ImageNetInfo

import roikit

# (x1, y1, x2, y2) on NASA's portrait of Eileen Collins, which is in the public domain.
BOXES = [(350, 2, 475, 290), (278, 342, 510, 510)]
STRIDE = 32  # image pixels for each pixel of the last feature map


def label_regions(photo: Image.Image, boxes: list[list[float]]) -> list[tuple[str, float]]:
    """Each box's most likely class, and its probability."""
    model = timm.create_model("resnet18.a1_in1k", pretrained=True).eval()
    mean, std = (torch.tensor(model.pretrained_cfg[key]) for key in ("mean", "std"))
    pixels = torch.frombuffer(bytearray(photo.tobytes()), dtype=torch.uint8)
    image = (pixels.view(1, photo.height, photo.width, 3) / 255 - mean) / std

    with torch.inference_mode():
        features = model.forward_features(image.permute(0, 3, 1, 2))  # [1,512,H/32,W/32]
        patches = roikit.roi_align(features, [boxes], 7, 1 / STRIDE, aligned=True)  # [K,512,7,7]
        probabilities, classes = model.forward_head(patches).softmax(1).max(1)

    names = [ImageNetInfo().index_to_description(index) for index in classes.tolist()]
    return [(name.split(",")[0], p) for name, p in zip(names, probabilities.tolist(), strict=True)]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("picture", nargs="?", type=Path, default=Path("labels.png"))
    parser.add_argument("--photo", type=Path, help="your own photograph")
    parser.add_argument(
        "--box", nargs=4, type=float, action="append", metavar=("X1", "Y1", "X2", "Y2")
    )
    arguments = parser.parse_args()
    if arguments.photo:
        photo = Image.open(arguments.photo).convert("RGB")
        boxes = arguments.box or [[0, 0, *photo.size]]
    else:
        photo = Image.fromarray(skimage.data.astronaut())
        boxes = arguments.box or [list(box) for box in BOXES]

    labels = label_regions(photo, boxes)
    pen, font = ImageDraw.Draw(photo), ImageFont.load_default(15)
    for box, (name, probability) in zip(boxes, labels, strict=True):
        print(f"{box}: {name}, {probability:.0%}")
        pen.rectangle(box, outline="gold", width=2)
        pen.text((box[0] + 4, box[1] + 3), name, "gold", font, stroke_width=2, stroke_fill="black")
    photo.save(arguments.picture)
    print(f"Wrote {arguments.picture}")
