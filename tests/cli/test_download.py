"""Downloads, from a Hub of our own on the loopback address."""

import hashlib
import http.server
import shutil
import subprocess
import threading
import time
from pathlib import Path

import pytest
from support import FATSEQ, environment, proteins, query, run, write

COMMIT = "c" * 40
WEIGHTS = "model.safetensors"


class Handler(http.server.BaseHTTPRequestHandler):
    """Serves config.json itself and redirects the weights to the store, as the Hub does."""

    def log_message(self, *arguments):
        pass

    def reply(self, code, headers, body=b""):
        self.send_response(code)
        for name, value in {"Content-Length": len(body), **headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command == "GET":
            self.wfile.write(body)

    def do_GET(self):
        hub, name = self.server.hub, self.path.rsplit("/", 1)[1]
        at_store = self.server is hub.store
        hub.requests.append((at_store, self.command, name, self.headers["Authorization"], self.headers["Range"]))
        if not (hub.folder / name).exists():
            return self.reply(404, {})
        content = (hub.folder / name).read_bytes()
        if at_store:
            start = int(self.headers["Range"][6:-1]) if self.headers["Range"] and hub.ranges else 0
            time.sleep(hub.delay)
            self.reply(206 if start else 200, {"Content-Length": len(content) - start}, hub.alter(content[start:]))
        elif "/lab/model/" not in self.path and "/facebook/" not in self.path:
            self.reply(404, {})
        elif name == WEIGHTS:
            linked = {"X-Linked-Etag": f'"{hashlib.sha256(content).hexdigest()}"', "X-Linked-Size": len(content)}
            self.reply(302, {"X-Repo-Commit": COMMIT, "Location": f"{hub.address(hub.store)}/{name}", **linked})
        else:
            etag = hashlib.sha1(b"blob %d\0" % len(content) + content).hexdigest()
            self.reply(200, {"X-Repo-Commit": COMMIT, "ETag": f'W/"{etag}"'}, content)

    do_HEAD = do_GET


class Hub:
    def __init__(self, folder, home):
        self.folder, self.requests, self.ranges, self.delay, self.alter = folder, [], True, 0, lambda body: body
        self.front, self.store = (http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2))
        for server in (self.front, self.store):
            server.hub = self
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.cache = home / "hub/models--lab--model"
        self.env = {"HF_ENDPOINT": self.address(self.front), "HF_HOME": home, "no_proxy": "127.0.0.1"}
        self.env |= dict.fromkeys(["HF_HUB_CACHE", "HF_HUB_OFFLINE", "HF_TOKEN", "NO_PROXY"])

    def address(self, server):
        return f"http://127.0.0.1:{server.server_port}"

    def fetch(self, repo="lab/model", status=0, **env):
        return run("models", "fetch", repo, status=status, env=self.env | env)

    def has_weights(self):
        path = self.cache / "snapshots" / COMMIT / WEIGHTS
        return path.exists() and path.read_bytes() == (self.folder / WEIGHTS).read_bytes()

    def ranges_asked(self):
        return [request[4] for request in self.requests if request[:2] == (True, "GET")]


@pytest.fixture
def hub(tiny, tmp_path):
    hub = Hub(tiny, tmp_path / "home")
    yield hub
    for server in (hub.front, hub.store):
        server.shutdown()
        server.server_close()


def test_the_first_use_downloads_and_the_next_needs_no_network(hub, tmp_path):
    run("embed", write(tmp_path / "a.fa", proteins([20])), "--model", "lab/model", env=hub.env)
    assert hub.has_weights() and (hub.cache / "refs/main").read_text() == COMMIT
    hub.requests.clear()
    run("embed", write(tmp_path / "b.fa", proteins([30])), "-o", "a.sqlite", env=hub.env)
    assert not hub.requests and query("a.sqlite", "SELECT count(*) FROM embeddings") == [(2,)]


def test_shards_and_a_vocabulary_download_with_the_licence(hub, tiny_dna, tmp_path):
    hub.folder = shutil.copytree(tiny_dna, tmp_path / "repo")
    (hub.folder / WEIGHTS).rename(hub.folder / "part-1.safetensors")
    write(hub.folder / f"{WEIGHTS}.index.json", '{"weight_map": {"any": "part-1.safetensors"}}')
    done = run("models", "fetch", "lab/model", "--quiet", env=hub.env)
    assert "CC BY-NC-SA 4.0" in done.stderr and len(list(Path(done.stdout.strip()).iterdir())) == 4
    hub.requests.clear()
    assert not hub.fetch().stderr and not hub.requests


def test_the_cache_is_shared_with_huggingface_hub(hub):
    library = pytest.importorskip("huggingface_hub")
    folder = hub.fetch().stdout.strip()
    assert library.try_to_load_from_cache("lab/model", WEIGHTS, hub.cache.parent) == f"{folder}/{WEIGHTS}"


def test_the_token_goes_to_the_hub_alone(hub):
    hub.fetch(HF_TOKEN="secret")
    assert {(at_store, token) for at_store, _, _, token, _ in hub.requests} == {(False, "Bearer secret"), (True, None)}


def test_a_proxy_is_used(hub):
    nowhere = "http://127.0.0.1:1"
    hub.fetch(HF_ENDPOINT=nowhere, http_proxy=hub.address(hub.front), no_proxy=None, status=1)
    assert (False, "GET", "config.json", None, None) in hub.requests


def test_a_broken_connection_is_resumed(hub):
    hub.alter = lambda body: body[:60000]
    hub.fetch()
    assert hub.has_weights() and hub.ranges_asked() == [None, "bytes=60000-"]


@pytest.mark.parametrize(("ranges", "good_start"), [(True, True), (False, True), (True, False)])
def test_what_an_earlier_run_left(ranges, good_start, hub):
    content = (hub.folder / WEIGHTS).read_bytes()
    (hub.cache / "blobs").mkdir(parents=True)
    write(
        hub.cache / f"blobs/{hashlib.sha256(content).hexdigest()}.incomplete",
        content[:500] if good_start else bytes(500),
    )
    hub.ranges = ranges
    hub.fetch()
    assert hub.has_weights() and hub.ranges_asked()[0] == "bytes=500-"


def test_a_wrong_checksum_keeps_nothing(hub):
    hub.alter = lambda body: body[:-1] + b"?"
    stderr = hub.fetch(status=1).stderr
    assert "checksum" in stderr and "--model FOLDER" in stderr and "esm2-8m" in stderr
    assert len(list((hub.cache / "blobs").iterdir())) == 1 and not hub.has_weights()


def test_a_cached_file_that_has_changed_is_refused(hub):
    path = Path(hub.fetch().stdout.strip(), WEIGHTS)
    path.write_bytes(path.read_bytes()[:-1] + b"?")
    assert "delete it" in hub.fetch(status=3).stderr


def test_a_short_name_means_the_published_weights(hub):
    assert "checksum of esm2-8m" in hub.fetch("esm2-8m", status=3).stderr


def test_two_runs_at_once_download_once(hub):
    hub.delay = 0.5
    both = [subprocess.Popen([FATSEQ, "models", "fetch", "lab/model"], env=environment(hub.env)) for _ in range(2)]
    assert [process.wait() for process in both] == [0, 0]
    assert hub.has_weights() and hub.ranges_asked() == [None]


def test_offline_and_absent(hub):
    assert "HF_HUB_OFFLINE" in hub.fetch(HF_HUB_OFFLINE=1, status=1).stderr and not hub.requests
    assert "404" in hub.fetch("lab/absent", status=1).stderr
