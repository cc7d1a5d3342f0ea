"""What a user would write for photos: a frozen ResNet-18, whose features are cached."""

import os
import sys
from collections import Counter
from pathlib import Path

import numpy as np
from head import load_head, refit
from PIL import Image, ImageOps

SIDE = 128


def describe():
    photos = Path("records").rglob("*.jpg")
    print(Counter((path.parent.name, Image.open(path).size) for path in photos))


def load_backbone():
    os.environ["HF_HUB_OFFLINE"] = "1"  # evenslice has just downloaded the weights
    import timm
    import torch

    model = timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).eval()
    mean, deviation = (torch.tensor(model.pretrained_cfg[name]) for name in ("mean", "std"))

    @torch.inference_mode()
    def features_of(paths):
        found = []
        for start in range(0, len(paths), 16):
            photos = [Image.open(path).convert("RGB") for path in paths[start : start + 16]]
            pixels = np.stack([ImageOps.fit(photo, (SIDE, SIDE)) for photo in photos])
            batch = (torch.from_numpy(pixels) / 255 - mean) / deviation
            found.append(model(batch.permute(0, 3, 1, 2)))
        return torch.cat(found).numpy()

    return features_of


def train():
    paths = sorted(Path("records").rglob("*.jpg"))
    ids = [str(path.relative_to("records")) for path in paths]
    refit(ids, [path.parent.name for path in paths], lambda: load_backbone()(paths))


def load():
    features_of, head = load_backbone(), load_head()
    return lambda paths: head(features_of(paths))


def predict():
    np.savetxt("script.csv", load()(sorted(Path("new").rglob("*.jpg"))), delimiter=",")


if __name__ == "__main__":
    globals()[sys.argv[1]]()
