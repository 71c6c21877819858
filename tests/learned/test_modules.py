"""PyTorch modules, and the models of Cellpose."""

import pickle
import types

import numpy as np
import pytest

import voxelmill as vm
from support.checks import assert_same
from support.learned import balls, f1, in_tiles
from support.packages import package
from voxelmill._learned import _cellpose_output

torch = package("torch")
nn = torch.nn
PLACES = ["cpu", *["cuda"] * torch.cuda.is_available()]


def small_net():
    torch.manual_seed(0)
    down = [nn.Conv2d(1, 4, 3, padding=1), nn.BatchNorm2d(4), nn.ReLU(), nn.MaxPool2d(4)]
    up = [nn.Conv2d(4, 4, 5, padding=2), nn.Dropout(), nn.ConvTranspose2d(4, 2, 4, 4)]
    return nn.Sequential(*down, *up)


@pytest.mark.parametrize("place", PLACES)
def test_a_module_leaves_no_seams_and_stays_as_it_was(device, place, monkeypatch):
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    net, image = small_net().to(place), np.random.default_rng(0).random((240, 320), np.float32)
    output = vm.predict(net, vm.lazy(image), window=96, normalization="none")
    found = in_tiles(output, 500_000)
    assert net.training
    assert "your model" in output._repr_html_()
    assert_same(pickle.loads(pickle.dumps(output)).compute(), found)
    with torch.no_grad():
        whole = net.eval()(torch.from_numpy(image)[None, None].to(place))[0]
    np.testing.assert_allclose(found, whole.cpu(), atol=1e-5)


@pytest.mark.parametrize("place", PLACES)
def test_a_module_that_fails_midway_is_named_and_the_next_call_works(device, place):
    class Greedy(nn.Conv2d):
        def forward(self, batch):
            if batch.max() > 50:
                batch.new_empty(2**50)
            return batch[..., 1:] if batch.min() < -50 else batch

    net, image = Greedy(1, 1, 1).to(place), np.ones((64, 64), np.float32)
    with pytest.raises(vm.BudgetError, match="Greedy ran out of memory"):
        vm.predict(net, image * 99, normalization="none")
    with pytest.raises(vm.InputError, match="Greedy returned the shape"):
        vm.predict(net, image * -99, normalization="none")
    with pytest.raises(vm.InputError, match=r"Conv2d failed on an input of shape.*3 channels"):
        vm.predict(nn.Conv2d(3, 1, 1).to(place), image)
    assert_same(vm.predict(net, image, normalization="none"), image)


class Climber(nn.Module):
    """Flows up the blurred image, with a random part that depends on the whole window."""

    dtype, device = torch.float32, torch.device("cpu")

    def __init__(self):
        super().__init__()
        torch.manual_seed(0)
        self.random = nn.Sequential(nn.Conv2d(3, 3, 3, padding=1), nn.InstanceNorm2d(3))
        self.position = nn.Parameter(torch.randn(1, 3, 256, 256))

    def forward(self, batch):
        batch = nn.functional.pad(batch, (0, 0, 0, 0, 0, 3 - batch.shape[1]))
        image = batch.sum(1, keepdim=True)
        slope = torch.cat(torch.gradient(nn.functional.avg_pool2d(image, 3, 1, 1), dim=(2, 3)), 1)
        flows = 5 * slope / (slope.square().sum(1, keepdim=True).sqrt() + 0.02)
        output = torch.cat([flows, 20 * image - 4], 1)
        return output + 0.1 * (self.random(batch) + self.position), torch.zeros(len(batch), 256)


@pytest.fixture
def model():
    """Cellpose's own class, whose constructor would fetch weights, around a small network."""
    kind = package("cellpose.models").CellposeModel
    model = kind.__new__(kind)
    vars(model).update(net=Climber(), device=Climber.device, backbone="sam_vitl", gpu=False)
    return model


def glowing(shape, pitch):
    depth = vm.distance_transform(vm.erode_labels(balls(shape, pitch), 1) > 0)
    return np.float32(100 + 50 * depth)


@pytest.mark.parametrize(("pitch", "diameter"), [(24, None), (48, 60)])
def test_cellpose_gives_its_own_labels(cpu, model, pitch, diameter):
    image = glowing((300, 420), pitch)
    image = np.stack([image, image**2], -1)
    theirs = model.eval(image, diameter=diameter)[0]
    assert theirs.max() > 40
    assert f1(vm.cellpose(image, model, diameter=diameter, axes="yxc"), theirs, 0.9) >= 0.99


def test_cellpose_gives_its_own_labels_in_a_volume(cpu, model):
    image = glowing((16, 32, 48), 16)
    theirs = model.eval(image, do_3D=True, z_axis=0)[0]
    assert theirs.max() == 6
    assert f1(vm.cellpose(image, model), theirs, 0.9) == 1


def test_what_cellpose_refuses(model):
    with pytest.raises(vm.InputError, match="takes the image first"):
        vm.cellpose(model, np.zeros((8, 8)))
    with pytest.raises(vm.InputError, match="up to three channels"):
        vm.cellpose(np.zeros((4, 8, 8)), model, axes="cyx")
    with pytest.raises(vm.InputError, match="diameter must be a positive number"):
        vm.cellpose(np.zeros((8, 8)), model, diameter=0)


def test_cellposes_own_architecture_with_random_weights(cpu, tmp_path, monkeypatch):
    models, vit = package("cellpose.models"), package("cellpose.vit")

    def small(_):
        encoder = package("segment_anything.modeling").ImageEncoderViT
        sizes = {"embed_dim": 16, "depth": 1, "num_heads": 2, "out_chans": 8}
        return types.SimpleNamespace(image_encoder=encoder(**sizes, use_rel_pos=True))

    monkeypatch.setattr(vit, "sam_model_registry", {"vit_l": small})
    torch.manual_seed(0)
    net = vit.CPSAM()
    net.out.weight.data *= 8
    net.save_model(tmp_path / "random")
    model = models.CellposeModel(pretrained_model=str(tmp_path / "random"), use_bfloat16=False)
    image = glowing((270, 200), 24)
    _, (_, flows, logit), _ = model.eval(image, compute_masks=False)
    output = _cellpose_output(vm.normalize(vm.lazy(image), 1, 99), model, False).compute()
    np.testing.assert_allclose(output, [*flows, logit], atol=1e-3)
    labels = vm.cellpose(image, model, threshold=-99, max_flow_error=0)
    assert labels.max() > 10
    assert_same(labels, vm.flows_to_labels(output, threshold=-99, max_flow_error=0))
