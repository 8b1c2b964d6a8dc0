import colorsys
import gzip
import hashlib
import http.server
import io
import pickle
import struct
import tarfile
import threading

import numpy as np
import pytest
from PIL import Image
from scipy import ndimage

import sampan as torch
from sampan.vision import datasets, models, transforms, utils
from sampan.vision.models import _weights
from sampan.vision.transforms import functional as F

PIXELS = np.random.default_rng(0).integers(256, size=(12, 17, 3), dtype=np.uint8)
IMAGE = Image.fromarray(PIXELS)
TENSOR = F.pil_to_tensor(IMAGE)


@pytest.fixture(autouse=True)
def served(monkeypatch, tmp_path):
    """The files of a local server, which stands in for every mirror."""
    files = {}

    class Handler(http.server.BaseHTTPRequestHandler):
        def do_GET(self):
            self.send_response(200 if self.path[1:] in files else 404)
            self.end_headers()
            self.wfile.write(files.get(self.path[1:], b""))

    with http.server.HTTPServer(("127.0.0.1", 0), Handler) as server:
        mirrors = [f"http://127.0.0.1:{server.server_port}/{folder}" for folder in ("gone/", "")]
        for kind in datasets.MNIST, datasets.FashionMNIST, datasets.CIFAR10:
            monkeypatch.setattr(kind, "mirrors", mirrors)
        monkeypatch.setattr(_weights, "MIRRORS", mirrors)
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setenv("TORCH_HOME", str(tmp_path))
        threading.Thread(target=server.serve_forever, args=(0.005,)).start()
        yield files
        server.shutdown()


@pytest.mark.parametrize(
    ("transform", "levels"),
    [
        (transforms.Resize(5), 1),
        (transforms.Resize(8, Image.Resampling.BICUBIC, max_size=9), 1),
        (transforms.CenterCrop((15, 6)), 0),
        (transforms.Pad((1, 2, 3, 0), 7), 0),
        (transforms.Pad((2, 1), padding_mode="symmetric"), 0),
        (transforms.Grayscale(3), 1),
        (transforms.RandomCrop(14, 1, pad_if_needed=True), 0),
        (transforms.RandomResizedCrop(4), 1),
        (transforms.RandomHorizontalFlip(1), 0),
        (transforms.RandomApply([transforms.RandomVerticalFlip(1)], 1), 0),
        (transforms.RandomRotation((30, 30), center=(4, 5), fill=9), 0),
        (transforms.ColorJitter(0.4, 0.4, 0.4), 3),
        (transforms.RandomAffine(30, (0.2, 0.2), (0.8, 1.3), (1, 9, 2, 8), fill=9), 0),
        (transforms.RandomPerspective(0.6, 1, Image.Resampling.NEAREST), 0),
        (transforms.RandomOrder([transforms.RandomInvert(1), transforms.RandomEqualize(1)]), 0),
        (transforms.RandomPosterize(3, 1), 0),
        (transforms.RandomSolarize(99.5, 1), 0),
        (transforms.RandomAutocontrast(1), 1),
        (transforms.RandomAdjustSharpness(2, 1), 1),
        *((transforms.AutoAugment(policy), 2) for policy in transforms.AutoAugmentPolicy),
        (transforms.RandAugment(), 2),
        (transforms.TrivialAugmentWide(), 2),
    ],
    ids=lambda value: type(value).__name__,
)
def test_tensors_change_as_pillow_images_do(transform, levels):
    results = []
    for image in IMAGE, TENSOR:
        torch.manual_seed(0)
        results.append(pickle.loads(pickle.dumps(transform))(image))
    expected = F.pil_to_tensor(results[0])
    assert (results[1].shape, results[1].dtype) == (expected.shape, torch.uint8)
    assert (results[1].int() - expected.int()).abs().max() <= levels


def test_conversions():
    steps = transforms.Compose([transforms.ToTensor(), transforms.Normalize((0.5,), (1, 2, 4))])
    np.testing.assert_allclose(
        steps(IMAGE).permute(1, 2, 0).numpy(), (PIXELS / 255 - 0.5) / [1, 2, 4], atol=1e-7
    )
    assert F.to_pil_image(TENSOR) == IMAGE
    for dtype in torch.float32, torch.int16:
        assert F.convert_image_dtype(F.convert_image_dtype(TENSOR, dtype), torch.uint8).equal(
            TENSOR
        )
    assert F.resize(IMAGE, 6).size == (8, 6)
    with pytest.raises(ValueError, match="exceeds"):
        transforms.RandomCrop(13)(IMAGE)


def test_hue_and_erasing():
    hsv = [colorsys.rgb_to_hsv(*pixel) for pixel in PIXELS[0] / 255]
    expected = [colorsys.hsv_to_rgb((h - 0.3) % 1, s, v) for h, s, v in hsv]
    np.testing.assert_allclose(
        F.adjust_hue(F.to_tensor(IMAGE), -0.3)[:, 0].T.numpy(), expected, atol=1e-5
    )
    erased = transforms.RandomErasing(1, (0.25, 0.25), (4, 4))(torch.ones(3, 20, 20))[0] == 0
    assert (erased.any(1).sum(), erased.any(0).sum(), erased.sum()) == (20, 5, 100)


def test_blurs_and_warps():
    blurred = ndimage.gaussian_filter(PIXELS / 255, (2, 0.5, 0), mode="mirror", radius=(2, 1, 0))
    found = F.gaussian_blur(F.to_tensor(IMAGE), (3, 5), (0.5, 2))
    np.testing.assert_allclose(found.permute(1, 2, 0).numpy(), blurred, atol=1e-6)
    square = TENSOR[..., :12]
    assert F.affine(square, 90, (0, 0), 1, 0).equal(square.rot90(-1, (1, 2)))
    assert F.affine(square, 0, (2, 1), 1, 0)[:, 1:, 2:].equal(square[:, :-1, :-2])
    assert F.ten_crop(TENSOR, 4)[8].equal(TENSOR[:, -4:, :4].flip(2))


def test_the_second_generation():
    v2 = transforms.v2
    steps = v2.Compose([v2.ToImage(), v2.RGB(), v2.ToDtype(torch.float32, scale=True)])
    assert steps(IMAGE).equal(F.to_tensor(IMAGE))
    labels = torch.arange(3)
    for mix in v2.MixUp, v2.CutMix:
        images, shares = mix(num_classes=3)(labels.view(3, 1, 1, 1) * torch.ones(9, 9), labels)
        torch.testing.assert_close(images.mean((1, 2, 3)), shares @ labels.float())


@pytest.mark.parametrize(
    ("name", "parameters"),
    [
        ("alexnet", 61_100_840),
        ("vgg16", 138_357_544),
        ("vgg11_bn", 132_868_840),
        ("mobilenet_v3_small", 2_542_856),
        ("mobilenet_v3_large", 5_483_032),
        ("resnext50_32x4d", 25_028_904),
    ],
)
def test_more_models_have_the_published_sizes(name, parameters):
    with torch.device("meta"):
        model = getattr(models, name)()
        assert model(torch.empty(2, 3, 224, 224)).shape == (2, 1000)
    assert sum(p.numel() for p in model.parameters()) == parameters


def test_weights_by_address(served):
    torch.save({"x": torch.ones(1)}, file := io.BytesIO())
    good = f"w-{hashlib.sha256(file.getvalue()).hexdigest()[:8]}.pth"
    served[good] = served["w-00000000.pth"] = file.getvalue()
    folder = _weights.MIRRORS[1]
    with pytest.raises(RuntimeError, match="checksum"):
        torch.hub.load_state_dict_from_url(folder + "w-00000000.pth", check_hash=True)
    for _ in range(2):
        assert torch.hub.load_state_dict_from_url(folder + good, check_hash=True)["x"] == 1
        served.clear()


def test_grids(tmp_path):
    images = torch.arange(1.0, 4).view(3, 1, 1, 1)
    expected = [[0] * 5, [0, 1, 0, 2, 0], [0] * 5, [0, 3, 0, 0, 0], [0] * 5]
    assert utils.make_grid(images, 2, 1).tolist() == [expected] * 3
    utils.save_image(images, tmp_path / "grid.png", padding=0, normalize=True)
    assert np.asarray(datasets.folder.pil_loader(tmp_path / "grid.png"))[0, :, 0].tolist() == [
        0,
        128,
        255,
    ]


def test_folders(tmp_path):
    for name in "dog/b.PNG", "cat/more/a.png":
        (tmp_path / name).parent.mkdir(parents=True)
        IMAGE.save(tmp_path / name)
    (tmp_path / "dog/notes.txt").touch()
    data = datasets.ImageFolder(tmp_path, F.pil_to_tensor, str)
    assert (data.classes, data.targets, data[1][1]) == (["cat", "dog"], [0, 1], "1")
    assert data[0][0].equal(TENSOR)
    (tmp_path / "empty").mkdir()
    with pytest.raises(FileNotFoundError, match="empty"):
        datasets.ImageFolder(tmp_path)
    assert [image.size for image, _ in datasets.FakeData(2, (3, 4, 5))] == [(5, 4)] * 2


def idx(array):
    return struct.pack(f">{array.ndim + 1}I", 0x800 + array.ndim, *array.shape) + array.tobytes()


def publish(served, monkeypatch, kind, files):
    served.update(files)
    monkeypatch.setattr(
        kind, "resources", {k: hashlib.md5(v).hexdigest() for k, v in files.items()}
    )


def test_mnist_is_downloaded_checked_and_kept(served, monkeypatch, tmp_path):
    images, labels = "t10k-images-idx3-ubyte.gz", "t10k-labels-idx1-ubyte.gz"
    files = {images: gzip.compress(idx(PIXELS)), labels: gzip.compress(idx(PIXELS[:, 0, 0]))}
    publish(served, monkeypatch, datasets.MNIST, files)
    with pytest.raises(RuntimeError, match="download=True"):
        datasets.MNIST(tmp_path, False)
    served[labels] = files[labels][:-1]
    with pytest.raises(RuntimeError, match="checksum"):
        datasets.MNIST(tmp_path, False, download=True)
    assert [path.name for path in (tmp_path / "MNIST/raw").iterdir()] == [images]
    served.clear()
    served[labels] = files[labels]
    image, label = datasets.MNIST(tmp_path, False, download=True)[3]
    assert np.array_equal(image, PIXELS[3]) and label == PIXELS[3, 0, 0]
    older = datasets.MNIST(tmp_path, False)
    assert np.array_equal(older.test_data, PIXELS) and older.test_labels[3] == label
    for damaged in b"", idx(PIXELS)[:-1], idx(PIXELS[0]), idx(PIXELS[:5]):
        (tmp_path / "MNIST/raw" / images[:-3]).write_bytes(damaged)
        with pytest.raises(ValueError, match=str(tmp_path)):
            datasets.MNIST(tmp_path, False)


def test_cifar(served, monkeypatch, tmp_path):
    rows = np.resize(PIXELS, (2, 3072))
    records = {
        "test_batch": {"data": rows, "labels": [1, 0]},
        "batches.meta": {"label_names": ["a", "b"]},
    }
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w:gz") as archive:
        for name, record in records.items():
            member, content = (
                tarfile.TarInfo(f"cifar-10-batches-py/{name}"),
                pickle.dumps(record, 3),
            )
            member.size = len(content)
            archive.addfile(member, io.BytesIO(content))
    publish(served, monkeypatch, datasets.CIFAR10, {"cifar-10-python.tar.gz": buffer.getvalue()})
    data = datasets.CIFAR10(tmp_path, False, F.pil_to_tensor, download=True)
    assert (data[1][0].flatten().tolist(), data[1][1], data.classes) == (
        rows[1].tolist(),
        0,
        ["a", "b"],
    )
    (folder := tmp_path / data.base_folder).mkdir()
    for name in records:
        (folder / name).write_bytes(pickle.dumps(print))
    with pytest.raises(pickle.UnpicklingError, match="print"):
        datasets.CIFAR10(tmp_path, False)


@pytest.mark.parametrize(
    ("name", "parameters", "key"),
    [
        ("resnet18", 11_689_512, "layer2.0.downsample.1.running_var"),
        ("resnet50", 25_557_032, "layer4.2.bn3.weight"),
        ("mobilenet_v2", 3_504_872, "features.17.conv.1.0.weight"),
    ],
)
def test_models_have_the_published_sizes(name, parameters, key):
    model = getattr(models, name)().eval()
    assert sum(p.numel() for p in model.parameters()) == parameters
    assert key in model.state_dict()
    assert model(torch.zeros(1, 3, 32, 32)).shape == (1, 1000)


def test_weights_are_checked_by_their_name(served):
    torch.save({"weight": torch.eye(2)}, buffer := io.BytesIO())
    name = f"tiny-{hashlib.sha256(buffer.getvalue()).hexdigest()[:8]}.pth"
    kind = _weights.Weights("Tiny", {"DEFAULT": (name, 256), "OTHER": ("tiny-00000000.pth", 256)})
    served.update({member.value[0]: buffer.getvalue() for member in kind})
    model = torch.nn.Linear(2, 2, bias=False)
    assert kind.builder(lambda: model)(weights="DEFAULT", progress=False).weight.equal(torch.eye(2))
    assert kind.DEFAULT.transforms()(IMAGE).shape == (3, 224, 224)
    with pytest.raises(RuntimeError, match="checksum"):
        kind.OTHER.get_state_dict()


def test_one_fill_value_serves_every_channel():
    assert F.pad(IMAGE, 1, (7,)).getpixel((0, 0)) == (7, 7, 7)


def test_steps_that_programs_call_themselves():
    assert F.to_grayscale(IMAGE) == IMAGE.convert("L") and F.get_image_num_channels(IMAGE) == 3
    assert F.erase(torch.ones(1, 2, 2), 1, 0, 1, 1, 5).tolist() == [[[1, 1], [5, 1]]]
    assert transforms.RandomRotation.get_params((3, 3)) == 3
    drawn = transforms.RandomAffine.get_params((3, 3), None, (2, 2), (4, 4), (5, 5))
    assert drawn == (3, (0, 0), 2, (4, 0))
    assert models.resnet.conv3x3(1, 2, dilation=2)(torch.ones(1, 4, 4)).shape == (2, 4, 4)


def test_image_files(tmp_path):
    files, path = torch.vision.io, tmp_path / "a.png"
    IMAGE.save(path)
    for pixels in files.read_image(path), files.decode_image(files.read_file(path), "RGB"):
        assert np.array_equal(pixels.permute(1, 2, 0), PIXELS)
    assert np.array_equal(files.read_image(path, files.ImageReadMode.GRAY)[0], IMAGE.convert("L"))
    files.write_png(TENSOR.flip(1), path)
    with Image.open(path) as written:
        assert np.array_equal(written, PIXELS[::-1])
    with pytest.raises(RuntimeError, match="float32"):
        files.write_jpeg(TENSOR.float(), path)


def test_models_by_name():
    assert models.list_models(models, "resnet*", ["*1??", "*50"]) == ["resnet18", "resnet34"]
    assert models.list_models(datasets) == []
    for name in models.list_models():
        assert models.get_model_builder(name) is getattr(models, name)
    model = models.get_model("MobileNet_V3_Small", weights=None, num_classes=3)
    assert model.classifier[-1].out_features == 3
    assert models.get_model_weights(models.vgg11_bn) is models.VGG11_BN_Weights
    assert models.get_weight("ResNet50_Weights.DEFAULT") is models.ResNet50_Weights.IMAGENET1K_V2
    with pytest.raises(ValueError, match=r"unknown model 'resnet19'.*resnet18"):
        models.get_model("resnet19")
    with pytest.raises(ValueError, match="IMAGENET1K_V1"):
        models.get_weight("ResNet18_Weights")


def test_the_second_generation_passes_labels_on():
    v2, label = transforms.v2, torch.tensor([3, 4])
    flip = v2.RandomOrder([v2.RandomApply([v2.RandomChoice([v2.RandomHorizontalFlip(1)])], 1)])
    steps = v2.Compose([v2.ToImage(), flip, v2.Identity(), v2.ToDtype(torch.float64, scale=True)])
    steps = pickle.loads(pickle.dumps(steps))
    expected = PIXELS[:, ::-1].transpose(2, 0, 1) / 255
    for given in IMAGE, PIXELS, TENSOR:
        image, same, name = steps(given, label, "cat")
        np.testing.assert_allclose(image.numpy(), expected)
        assert same is label and name == "cat"
        sample = steps({"label": label, "images": [given], "mask": TENSOR})
        np.testing.assert_allclose(sample["images"][0].numpy(), expected)
        assert sample["label"] is label and sample["mask"] is TENSOR
    relabel = v2.Compose([lambda image, n: (image, n + 1), v2.Lambda(lambda n: n * 2, int)])
    assert relabel(IMAGE, 1) == (IMAGE, 4)
    image, same = v2.Lambda(torch.neg)(torch.ones(1, 1), label)
    assert image.item() == -1 and same is label
    for sample in (IMAGE, IMAGE), (TENSOR, IMAGE):
        with pytest.raises(NotImplementedError, match="one image"):
            steps(*sample)
