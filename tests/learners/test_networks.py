import pytest
import timm
import torch
import torchvision
from safetensors.torch import save_file
from torch import nn

from evenslice.datasets.images.backbones import backbone_weights
from evenslice.errors import EvensliceError
from evenslice.learners.neural.networks.convolutions import OnePixel, Patches, Shortcut, Winograd
from evenslice.learners.neural.networks.network import Network
from evenslice.learners.neural.networks.pretrained import Backbone
from evenslice.learners.neural.networks.resnet import resnet18_trunk
from evenslice.learners.neural.recipe import Architecture, Layout, Optimization, Recipe, Setup


def copy_weights(theirs, ours):
    for name, module in ours.named_modules():
        if isinstance(module, OnePixel):
            rows, columns = module.size
            taps = theirs.get_submodule(name).weight[:, :, 1 : 1 + rows, 1 : 1 + columns]
            module.weight.data = taps.permute(0, 2, 3, 1).flatten(1)
        elif isinstance(module, Winograd):
            module.weight.data = theirs.get_submodule(name).weight.permute(2, 3, 1, 0).flatten(0, 1)
        elif isinstance(module, Patches | Shortcut):
            module.weight.data = theirs.get_submodule(name).weight.permute(0, 2, 3, 1).flatten(1)
        elif isinstance(module, nn.Conv2d | nn.BatchNorm2d):
            module.load_state_dict(theirs.get_submodule(name).state_dict())


@pytest.mark.parametrize("size", [(28, 28), (48, 48), (64, 64), (12, 40)])
@pytest.mark.parametrize("training", [True, False])
def test_resnet_computes_torchvision_s_function(size, training):
    torch.manual_seed(0)
    theirs = torchvision.models.resnet18()
    theirs.conv1, theirs.fc = nn.Conv2d(1, 64, 7, 2, 3, bias=False), nn.Identity()
    for norm in (module for module in theirs.modules() if isinstance(module, nn.BatchNorm2d)):
        nn.init.normal_(norm.weight)
        nn.init.normal_(norm.bias)
    ours = resnet18_trunk((1, *size))
    copy_weights(theirs, ours)
    images = torch.rand(4, 1, *size, dtype=torch.float64, requires_grad=True)
    outputs = [model.double().train(training)(images) for model in (theirs, ours)]
    torch.testing.assert_close(*outputs)
    torch.testing.assert_close(*(torch.autograd.grad(o.square().sum(), images) for o in outputs))


def test_the_cifar_stem_is_a_small_convolution_without_pooling():
    theirs = torchvision.models.resnet18()
    theirs.conv1 = nn.Conv2d(3, 64, 3, 1, 1, bias=False)
    theirs.maxpool, theirs.fc = nn.Identity(), nn.Identity()
    layout, architecture = Layout("image", [32, 32, 3]), Architecture("resnet18-cifar")
    recipe = Recipe(layout, ["a", "b"], architecture, Optimization(), Setup(), [], 1, 0, True)
    ours = Network(recipe).body[0]
    copy_weights(theirs, ours)
    images = torch.rand(2, 3, 32, 32)
    torch.testing.assert_close(theirs.eval()(images), ours.eval()(images), atol=1e-3, rtol=1e-3)


@pytest.mark.parametrize("side", [8, 9, 17, 28, 37, 38, 64, 224])
def test_the_cnn_fits_any_image_size(side):
    layout = Layout("image", [side, side, 3])
    network = Network(
        Recipe(layout, ["a", "b"], Architecture("cnn"), Optimization(), Setup(), [], 1, 0, True)
    )
    assert network(torch.zeros(2, 3, side, side)).shape == (2, 2)


@pytest.fixture
def hub(monkeypatch, project):
    """The repositories and files that are asked of Hugging Face, which has none of them."""
    asked = []

    def download(repository, file, revision):
        asked.append((repository, file))
        raise ConnectionError

    monkeypatch.setattr("huggingface_hub.try_to_load_from_cache", lambda *_, **__: None)
    monkeypatch.setattr("huggingface_hub.hf_hub_download", download)
    return asked


def test_weights_are_sought_where_timm_keeps_them(hub):
    repositories = {
        name: timm.models.get_pretrained_cfg(name).hf_hub_id for name in timm.list_pretrained()
    }
    elsewhere = {n: at for n, at in repositories.items() if at and at != f"timm/{n}"}
    assert elsewhere
    for name, repository in (elsewhere | {"resnet18": "timm/resnet18.a1_in1k"}).items():
        hub.clear()
        with pytest.raises(EvensliceError, match=r"set model\.weights"):
            backbone_weights(f"timm/{name}", None)
        assert hub[0][0] == repository.partition("@")[0]


@pytest.mark.parametrize(
    ("name", "message"), [("resnet18.a1_in1", 'mean "resnet18.a1_in1k"'), ("nonet", "no model")]
)
def test_a_wrong_name_is_refused_before_any_download(hub, name, message):
    with pytest.raises(EvensliceError, match=message):
        backbone_weights(f"timm/{name}", None)
    assert hub == []


def test_a_model_that_was_first_released_in_its_own_format_loads_from_safetensors(tmp_path):
    name = "vit_tiny_patch16_224.augreg_in21k"
    assert timm.models.get_pretrained_cfg(name).custom_load
    weights = timm.create_model(name, num_classes=0).state_dict()
    save_file(weights, path := tmp_path / "model.safetensors")
    backbone = Backbone(f"timm/{name}", (3, 32, 32), str(path))
    assert torch.equal(backbone.model.cls_token, weights["cls_token"])
    assert backbone(torch.zeros(1, 3, 32, 32)).shape == (1, 192)
    with pytest.raises(EvensliceError, match="is not a file of timm/test_resnet"):
        Backbone("timm/test_resnet", (3, 160, 160), str(path))


def test_a_model_that_needs_its_own_size_names_it(tmp_path):
    save_file(timm.create_model("gmlp_ti16_224").state_dict(), path := tmp_path / "w.safetensors")
    with pytest.raises(EvensliceError, match=r"at 128 pixels .* trained at 224\. Set the dataset"):
        Backbone("timm/gmlp_ti16_224", (3, 128, 128), str(path))
