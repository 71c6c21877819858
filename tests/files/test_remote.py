"""Zarr and TIFF over HTTP and S3, from a server on this machine."""

import collections
import os
import pickle
import shutil
import signal
import ssl
import threading

import numpy as np
import pytest

import voxelmill as vm
from support.checks import assert_same
from support.child import median_of_seven
from support.files import mutated
from support.inputs import noise, random_slice
from support.packages import package
from support.processes import command, linux_only, python, run
from support.server import KEYS, Server

zarr = package("zarr")
pytestmark = pytest.mark.usefixtures("cpu")

VOLUME = noise((6, 40, 50))


@pytest.fixture
def server(tmp_path, monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    with Server(tmp_path) as running:
        monkeypatch.setenv("AWS_ENDPOINT_URL", running.url)
        for name in ("AWS_SHARED_CREDENTIALS_FILE", "AWS_CONFIG_FILE"):
            monkeypatch.setenv(name, os.devnull)
        yield running


def publish(server, name="a.zarr", **options):
    array = zarr.create_array(
        server.folder / name,
        shape=VOLUME.shape,
        chunks=(3, 16, 16),
        dtype="uint16",
        **(
            {"attributes": {"_ARRAY_DIMENSIONS": list("zyx")}}
            if options.get("zarr_format") == 2
            else {"dimension_names": list("zyx")}
        ),
        **options,
    )
    array[:] = VOLUME
    return f"{server.url}/{name}"


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"compressors": None},
        {"zarr_format": 2},
        {"shards": (6, 32, 32)},
        {"shards": {"shape": (3, 32, 64), "index_location": "start"}, "compressors": None},
    ],
)
def test_any_region_over_http(server, options):
    image, rng = vm.open(publish(server, "é +1.zarr", **options)), np.random.default_rng(0)
    assert_same(pickle.loads(pickle.dumps(image)).compute(), VOLUME)
    for _ in range(4):
        key = tuple(random_slice(rng, n) for n in VOLUME.shape)
        assert_same(image[key].compute(), VOLUME[key])
    with vm.using(memory="30KB"):
        assert_same(vm.median(image, 1).compute(), median_of_seven(VOLUME))


@pytest.mark.parametrize("status", [200, 400, 416])
def test_shards_on_a_server_that_cannot_count_from_the_end(server, status):
    refused = []

    def like_azure(request):
        if request.headers.get("Range", "").startswith("bytes=-") and request.file.is_file():
            refused.append(request.path)
            return request.reply(status, request.file.read_bytes() if status == 200 else b"")
        return False

    server.fault = like_azure
    image = vm.open(publish(server, shards=(3, 16, 32)))
    assert_same(image[0, 0, :4].compute(), VOLUME[0, 0, :4])
    assert_same(image.compute(), VOLUME)
    assert len(refused) == 1


@pytest.mark.parametrize("name", ["image-03.zarr", "plate-01.zarr", "rome_v05.ome.zarr"])
def test_public_stores_read_as_from_a_disk(sample, name):
    store = sample(f"formats/zarr/{name}")
    with Server(store.parent) as server:
        assert vm.scenes(f"{server.url}/{name}/") == vm.scenes(store)
        far, near = (vm.open(place, scene=0) for place in (f"{server.url}/{name}", store))
        assert (far.axes, far.spacing, far.channels) == (near.axes, near.spacing, near.channels)
        assert_same(far.compute(), near.compute())


def test_the_command_converts_a_level_and_resume_notices_another_store(server, tmp_path):
    vm.save({tmp_path / "in.zarr": vm.lazy(noise((300, 400)), spacing=0.5)})
    command("convert", f"{server.url}/in.zarr", tmp_path / "out.zarr", "--level", 1)
    output = vm.open(tmp_path / "out.zarr")
    assert output.spacing == vm.open(f"{server.url}/in.zarr/1").spacing == {"y": 1, "x": 1}
    assert_same(output.compute(), vm.open(tmp_path / "in.zarr", level=1).compute())
    vm.open(f"{server.url}/in.zarr").save(tmp_path / "copy.zarr")
    vm.open(f"{server.url}/in.zarr").save(tmp_path / "copy.zarr", resume=True)
    vm.save({tmp_path / "in.zarr": vm.lazy(noise((300, 400)), spacing=0.6)}, overwrite=True)
    with pytest.raises(vm.Error, match="overwrite"):
        vm.open(f"{server.url}/in.zarr").save(tmp_path / "copy.zarr", resume=True)


def test_an_absent_chunk_is_the_fill_value_but_an_absent_store_is_not(server):
    image = vm.open(publish(server, fill_value=7))
    (server.folder / "a.zarr/c/0/0/0").unlink()
    assert (image[:3, :16, :16].compute() == 7).all()
    shutil.rmtree(server.folder / "a.zarr")
    with pytest.raises(vm.FileError, match="has gone"):
        image.compute()
    with pytest.raises(vm.FileError, match="no Zarr image"):
        vm.open(f"{server.url}/a.zarr")


def cut_short(request):
    status, body, headers = request.answer()
    return request.reply(status, body[:-9], {**headers, "Content-Length": len(body)})


PASSING = {
    "503": lambda request: request.reply(503),
    "429": lambda request: request.reply(429),
    "stalled": lambda request: request.stall(),
    "connection failed": cut_short,
}


@pytest.mark.parametrize("cause", PASSING)
def test_a_fault_is_retried_patiently(server, monkeypatch, cause):
    monkeypatch.setenv("VOXELMILL_HTTP_TIMEOUT", "0.5")
    image, faults = vm.open(publish(server, shards=(6, 48, 64))), iter([True] * 3)
    server.fault = lambda request: next(faults, False) and PASSING[cause](request)
    assert_same(image[0, 0, :9].compute(), VOLUME[0, 0, :9])
    server.fault, server.paths = PASSING[cause], []
    with pytest.raises(vm.FileError, match=rf"a\.zarr/c/0/0/0.*{cause}.*attempts"):
        image[0, 0, :9].compute()
    assert len(server.paths) > 4


def test_a_server_that_never_answered_is_not_tried_again(server):
    server.fault = lambda request: setattr(request, "close_connection", True) or True
    with pytest.raises(vm.FileError, match=r"connection failed.*Check the address"):
        vm.open(publish(server))
    assert len(server.paths) == 1


@pytest.mark.parametrize("compression", ["none", "zstd"])
def test_a_tiff_is_read_by_ranges(server, tmp_path, compression):
    volume, sent = noise((12, 300, 400)), []
    vm.lazy(volume, spacing=0.5).save(tmp_path / "a.ome.tif", compression=compression)
    server.fault = lambda request: sent.append(len(request.answer()[1]))
    image = vm.open(f"{server.url}/a.ome.tif")
    assert_same(
        pickle.loads(pickle.dumps(image[7, 100:150, 5:9])).compute(), volume[7, 100:150, 5:9]
    )
    assert sum(sent) < volume.nbytes / 2
    with vm.using(memory="300KB"):
        assert_same(vm.median(image, 1).compute(), median_of_seven(volume))
    vm.lazy(volume + 1, spacing=0.5).save(tmp_path / "a.ome.tif", overwrite=True)
    with pytest.raises(vm.FileError, match="has changed"):
        image.compute()
    with pytest.raises(vm.FileError, match="no such file"):
        vm.open(f"{server.url}/b.tif")


@pytest.mark.parametrize(
    ("shards", "fault", "cause"),
    [
        (None, lambda request: request.reply(403), "403"),
        (None, lambda request: request.reply(200, b"<html>Log in</html>"), "decoded"),
        (None, lambda request: request.reply(200, b""), "decoded"),
        (None, lambda request: request.reply(200, b"", {"Content-Length": 1 << 50}), "more than"),
        ((6, 32, 32), lambda request: request.reply(200, request.file.read_bytes()), "ranges"),
        ((6, 32, 32), lambda request: request.reply(416), "truncated"),
    ],
)
def test_a_wrong_answer_is_never_pixels(server, shards, fault, cause):
    image = vm.open(publish(server, shards=shards))
    server.fault = lambda request: request.is_chunk and fault(request)
    with pytest.raises(vm.FileError, match=rf"a\.zarr/c/.*{cause}"):
        image.compute()


def test_a_shard_that_is_replaced_between_its_index_and_its_chunks(server):
    def restamp(request):
        status, body, headers = request.answer()
        return request.reply(status, body, {**headers, "ETag": request.headers["Range"]})

    image = vm.open(publish(server, shards=(6, 32, 32)))
    server.fault = restamp
    with pytest.raises(vm.FileError, match="changed while"):
        image.compute()


def test_mutated_answers_give_the_right_pixels_or_a_file_error(server):
    def garble(request):
        status, body, headers = request.answer()
        if next(faults, False):
            stated = mutated(rng, headers["Content-Range"].encode()).decode("ascii", "ignore")
            headers["Content-Range"] = "".join(filter(str.isprintable, stated))
        return request.reply(status, body, headers)

    image, rng = vm.open(publish(server, shards=(6, 32, 32))), np.random.default_rng(0)
    server.fault, outcomes = garble, set()
    for number in range(30):
        faults = iter([False] * (number % 2) + [True])
        try:
            outcomes.add(np.array_equal(image[0, 0, :9].compute(), VOLUME[0, 0, :9]))
        except vm.FileError:
            outcomes.add("refused")
    assert outcomes - {True} == {"refused"}


@pytest.mark.parametrize("scheme", ["gs", "az"])
def test_public_buckets_of_google_and_azure(server, monkeypatch, scheme):
    def stamp(request):
        status, body, headers = request.answer()
        return request.reply(
            status, body, {**headers, "Last-Modified": "Tue, 01 Dec 2026 10:00:00 GMT"}
        )

    publish(server, "bucket/a.zarr", shards=(6, 32, 32))
    server.fault = stamp
    variables = {
        "GOOGLE_BASE_URL": server.url,
        "AZURE_STORAGE_ENDPOINT": server.url,
        "AZURE_STORAGE_ACCOUNT_NAME": "lab",
    }
    for name, value in {
        **variables,
        "GOOGLE_NO_SIGN_REQUEST": "1",
        "AZURE_NO_SIGN_REQUEST": "1",
    }.items():
        monkeypatch.setenv(name, value)
    assert_same(vm.open(f"{scheme}://bucket/a.zarr").compute(), VOLUME)


@linux_only
def test_ctrl_c_ends_the_wait_for_a_stalled_server(server, monkeypatch):
    monkeypatch.setenv("VOXELMILL_HTTP_TIMEOUT", "10000")
    image, once = vm.open(publish(server)), threading.Lock()

    def interrupt(request):
        if once.acquire(blocking=False):
            os.kill(os.getpid(), signal.SIGINT)
        return request.stall()

    server.fault = interrupt
    with pytest.raises(KeyboardInterrupt):
        image.compute()


def test_a_plane_in_one_chunk_is_decoded_at_most_twice(server):
    planes = noise((2, 700, 800))
    zarr.create_array(server.folder / "a.zarr", data=planes, chunks=(1, 700, 800))
    with vm.using(memory="200KB"):
        assert_same(vm.open(f"{server.url}/a.zarr", axes="zyx").compute(), planes)
        result = vm.maximum(vm.open(f"{server.url}/a.zarr", axes="zyx"), (1, 0, 0))
        server.paths.clear()
        assert_same(result.compute(), np.stack([planes.max(0)] * 2))
    assert vm.last_run().tiles > 10
    assert max(collections.Counter(server.paths).values()) == 2


def test_a_public_bucket_that_may_not_be_listed(server):
    def deny(request):
        is_denied = "Authorization" in request.headers or not request.file.exists()
        return is_denied and request.reply(403)

    publish(server, "bucket/a.zarr", zarr_format=2)
    server.fault = deny
    assert_same(vm.open("s3://bucket/a.zarr").compute(), VOLUME)
    with pytest.raises(vm.FileError, match=r"s3://bucket/b\.zarr.*403.*AWS_ACCESS_KEY_ID"):
        vm.open("s3://bucket/b.zarr")


def test_a_private_bucket_in_another_region(server, monkeypatch, tmp_path):
    def guard(request):
        if request.is_signed_for("eu-west-2") and request.headers["x-amz-security-token"] == "pass":
            return False
        if request.is_signed_for("us-east-1"):
            return request.reply(301, b"", {"x-amz-bucket-region": "eu-west-2"})
        return request.reply(403)

    publish(server, "bucket/é 100%+.zarr", shards=(6, 32, 32))
    server.fault = guard
    for name, value in {**KEYS, "AWS_SESSION_TOKEN": "pass"}.items():
        monkeypatch.setenv(name, value)
    vm.open("s3://bucket/é 100%+.zarr").save(tmp_path / "out.tif")
    assert_same(vm.open(tmp_path / "out.tif").compute(), VOLUME)
    assert b"test/secret" not in (tmp_path / "out.tif").read_bytes()
    for name, value in [("AWS_SECRET_ACCESS_KEY", "wrong"), ("AWS_NO_SIGN_REQUEST", "1")]:
        monkeypatch.setenv(name, value)
        with pytest.raises(vm.FileError, match="403"):
            vm.open("s3://bucket/é 100%+.zarr")


def test_addresses_that_cannot_be_used(server, monkeypatch):
    for url in (f"{server.url}/a.zarr?key=secret", server.url.replace("//", "//me:secret@")):
        with pytest.raises(vm.InputError, match="password") as refusal:
            vm.open(url)
        assert "secret" not in str(refusal.value)
    with pytest.raises(vm.InputError, match="only reads"):
        vm.save({f"{server.url}/out.zarr": VOLUME})
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "alone")
    with pytest.raises(vm.InputError, match="Set both"):
        vm.open("s3://bucket/a.zarr")
    assert server.paths == []


@pytest.mark.skipif(not shutil.which("openssl"), reason="needs openssl to make a certificate")
def test_https_checks_the_certificate(server, tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "certificate.pem"
    request = (
        "openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=test "
        "-addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=critical,CA:FALSE"
    )
    run([*request.split(), "-keyout", key, "-out", certificate])
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(certificate, key)
    publish(server)
    with Server(tmp_path, context) as secure:
        code = f'report(total=int(vm.open("{secure.url}/a.zarr").compute().sum()))'
        assert (
            python(code, SSL_CERT_FILE=certificate, VOXELMILL_DEVICE="cpu")["total"] == VOLUME.sum()
        )
        assert (
            "certificate"
            in command("info", f"{secure.url}/a.zarr", status=2, SSL_CERT_FILE="").stderr
        )
