"""Downloads, from a Hub of our own on the loopback address."""

import hashlib
import http.server
import os
import shutil
import signal
import subprocess
import sys
import threading
import time
from pathlib import Path

import pytest
from support import FATSEQ, LETTERS, environment, proteins, query, run, vectors, write, write_random_checkpoint

COMMIT, LATER = "c" * 40, "d" * 40
PINNED = "c731040fcd8d73dceaa04b0a8e6329b345b0f5df"  # of esm2-8m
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
        revision = self.path.split("/")[-2]
        commit = hub.main if revision == "main" else revision
        folder = hub.folder if commit == hub.main else hub.earlier.get(commit)
        hub.revisions += [] if at_store else [revision]
        if hub.refusals[self.command]:
            return self.reply(*hub.refusals[self.command].pop(0))
        is_known = "/lab/model/" in self.path or "/facebook/" in self.path
        if not at_store and not (is_known and folder and (revision == "main" or not hub.only_main)):
            return self.reply(404, {})
        if not (folder / name).exists():
            return self.reply(404, {"X-Repo-Commit": commit, "X-Error-Code": "EntryNotFound"})
        content = (folder / name).read_bytes()
        if at_store:
            start = int(self.headers["Range"][6:-1]) if self.headers["Range"] and hub.ranges else 0
            time.sleep(hub.delay)
            self.reply(206 if start else 200, {"Content-Length": len(content) - start}, hub.alter(content[start:]))
        elif name == WEIGHTS:
            linked = {"X-Linked-Etag": f'"{hashlib.sha256(content).hexdigest()}"', "X-Linked-Size": len(content)}
            location = f"{hub.address(hub.store)}/{commit}/{name}"
            self.reply(302, {"X-Repo-Commit": commit, "Location": location, **linked})
        else:
            etag = hub.git_hash(b"blob %d\0" % len(content) + content).hexdigest()
            self.reply(200, {"X-Repo-Commit": commit, "ETag": f'W/"{etag}"'}, content)

    do_HEAD = do_GET


class Hub:
    def __init__(self, folder, home):
        self.folder, self.requests, self.ranges, self.delay, self.alter = folder, [], True, 0, lambda body: body
        self.main, self.earlier, self.git_hash = COMMIT, {}, hashlib.sha1  # `earlier` has a folder for each commit
        self.only_main, self.revisions, self.refusals = False, [], {"HEAD": [], "GET": []}
        self.front, self.store = (http.server.ThreadingHTTPServer(("127.0.0.1", 0), Handler) for _ in range(2))
        for server in (self.front, self.store):
            server.hub = self
            threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        self.cache = home / "hub/models--lab--model"
        self.env = {"HF_ENDPOINT": self.address(self.front), "HF_HOME": home, "no_proxy": "127.0.0.1,localhost"}
        self.env |= dict.fromkeys([name for name in os.environ if name.startswith("HUGGING")])
        self.env |= dict.fromkeys(["HF_HUB_CACHE", "HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE", "HF_TOKEN", "NO_PROXY"])

    def address(self, server):
        return f"http://{'localhost' if server is self.store else '127.0.0.1'}:{server.server_port}"

    def fetch(self, repo="lab/model", status=0, **env):
        return run("models", "fetch", repo, status=status, env=self.env | env)

    def client(self, *calls, **env):
        """Runs these calls of huggingface_hub, and gives what the last returns."""
        pytest.importorskip("huggingface_hub")
        script = f"from huggingface_hub import hf_hub_download as get; print([{', '.join(calls)}][-1])"
        env = environment(self.env | {"HF_HUB_DISABLE_XET": 1, "HF_HUB_DISABLE_TELEMETRY": 1} | env)
        return Path(subprocess.check_output([sys.executable, "-c", script], env=env, text=True).strip())

    def move_on(self, folder):
        self.earlier[self.main], self.main, self.folder = self.folder, LATER, folder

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


def test_huggingface_hub_finds_our_download(hub):
    folder = Path(hub.fetch().stdout.strip())
    assert hub.client(f"get('lab/model', '{WEIGHTS}')", HF_HUB_OFFLINE=1) == folder / WEIGHTS


def test_weights_in_the_store_that_repositories_share(hub):
    weights = hub.client("get('lab/model', 'config.json')", f"get('lab/model', '{WEIGHTS}')")
    store = pytest.importorskip("huggingface_hub.utils._shared_blobs")
    assert store.publish_blob_to_shared_store(
        blob_path=str(weights.resolve()),
        xet_hash="ab" * 32,
        cache_dir=hub.cache.parent,
        expected_size=weights.stat().st_size,
    )
    shared = weights.resolve()
    assert shared.name == "ab" * 32 and hub.fetch().stdout.strip() == str(weights.parent)
    assert hub.ranges_asked() == [None]
    shared.chmod(0o644)
    shared.write_bytes(shared.read_bytes()[:-1] + b"?")
    assert f"{shared} does not have the checksum" in hub.fetch(status=3).stderr
    shared.unlink()
    hub.fetch()
    assert hub.has_weights()


def test_a_cache_that_was_filled_by_commit(hub, tmp_path):
    hub.move_on(write_random_checkpoint(tmp_path / "later", seed=1))
    hub.client(*(f"get('lab/model', '{name}', revision='{COMMIT}')" for name in ("config.json", WEIGHTS)))
    for cut_off in ({"HF_HUB_OFFLINE": 1}, {"HF_ENDPOINT": "http://127.0.0.1:1"}):
        done = hub.fetch(**cut_off)
        assert COMMIT in done.stdout and COMMIT[:12] in done.stderr
    assert LATER in hub.fetch().stdout


def test_a_missing_file_comes_from_the_commit_of_the_others(hub, tmp_path):
    config = Path(hub.fetch().stdout.strip(), "config.json")
    hub.move_on(write_random_checkpoint(tmp_path / "later", layers=3))
    config.unlink()
    hub.only_main = True
    assert "no longer has commit" in hub.fetch(status=1).stderr
    hub.only_main = False
    assert COMMIT in hub.fetch().stdout and (hub.cache / "refs/main").read_text() == COMMIT
    assert COMMIT in hub.fetch(HF_HUB_OFFLINE=1).stdout


def test_a_mirror_that_has_only_the_main_branch(hub):
    hub.only_main = True
    hub.fetch()
    assert hub.has_weights()


def test_a_repository_whose_git_hash_is_sha256(hub):
    hub.main, hub.git_hash = "e" * 64, hashlib.sha256
    assert hub.main in hub.fetch().stdout and hub.main in hub.fetch(HF_HUB_OFFLINE=1).stdout


@pytest.mark.parametrize("only_main", [False, True])
def test_the_pinned_weights_are_fetched_though_main_has_others(only_main, hub, published):
    cache = hub.cache.with_name("models--facebook--esm2_t6_8M_UR50D")
    hub.fetch()
    hub.cache.rename(cache)
    hub.earlier[PINNED] = published("8m")
    if only_main:  # a mirror's own commit, with the same weights
        hub.move_on(published("8m"))
        hub.only_main = True
    folder = hub.fetch("esm2-8m").stdout
    assert (LATER if only_main else PINNED) in folder and (cache / "refs/main").read_text() == COMMIT
    assert hub.fetch("esm2-8m", HF_HUB_OFFLINE=1).stdout == folder


def test_a_vocabulary_of_33_tokens_is_followed(hub, embed, tmp_path):
    hub.folder = shutil.copytree(hub.folder, tmp_path / "repo")
    tokens = ["<cls>", "<pad>", "<eos>", "<unk>", "A", "L", *LETTERS[2:], ".", "-", "<null_1>", "<mask>"]
    write(hub.folder / "vocab.txt", "\n".join(tokens))
    embed(write(tmp_path / "a.fa", {"a": "MKLAE"}), "--model", "lab/model", env=hub.env)
    embed(write(tmp_path / "b.fa", {"a": "MKALE"}))
    assert vectors("a.sqlite") == vectors("b.sqlite")
    (hub.cache / "snapshots" / COMMIT / "vocab.txt").unlink()
    assert "ESM's own is assumed" in hub.fetch(HF_HUB_OFFLINE=1).stderr
    embed("a.fa", "-o", "again", "--model", "lab/model", env=hub.env)
    assert vectors("again") == vectors("b.sqlite")


@pytest.mark.parametrize(
    ("method", "header"), [("HEAD", {"RateLimit": '"resolvers";r=0;t=1'}), ("GET", {"Retry-After": 1})]
)
def test_a_rate_limit_is_waited_out(method, header, hub):
    hub.refusals[method] = [(429, header)]
    assert "trying again in 2.0 s" in hub.fetch().stderr and hub.has_weights()


def test_a_long_wait_is_declined_and_any_can_be_stopped(hub):
    hub.refusals["HEAD"] = [(429, {"Retry-After": 7200}), (429, {"RateLimit": '"resolvers"; r=0; t=299'})]
    assert "for 2 h" in hub.fetch(status=1).stderr
    command = [FATSEQ, "models", "fetch", "lab/model"]
    with subprocess.Popen(command, env=environment(hub.env), stderr=subprocess.PIPE, text=True) as process:
        assert "trying again in 5 min" in process.stderr.readline()
        process.send_signal(signal.SIGTERM)
        assert process.wait() == 75


@pytest.mark.parametrize(
    ("variables", "cache"),
    [
        ({"HF_HOME": "~/h f"}, "h f/hub"),
        ({"HUGGINGFACE_HUB_CACHE": "$HOME/old"}, "old"),
        ({"HUGGINGFACE_HUB_CACHE": "~/old", "HF_HUB_CACHE": "${HOME}/new$UNSET"}, "new$UNSET"),
        ({"HF_HOME": None, "XDG_CACHE_HOME": "~/x"}, "x/huggingface/hub"),
    ],
)
def test_where_the_cache_is(variables, cache, hub, tmp_path):
    assert hub.fetch(HOME=tmp_path, **variables).stdout.startswith(f"{tmp_path}/{cache}/models--")


@pytest.mark.parametrize(
    ("variables", "sent"),
    [
        ({"HF_TOKEN_PATH": "~/key"}, "Bearer saved"),
        ({"HF_TOKEN_PATH": "~/key", "HUGGING_FACE_HUB_TOKEN": "old\n"}, "Bearer old"),
        ({"HF_TOKEN": "new", "HUGGING_FACE_HUB_TOKEN": "old"}, "Bearer new"),
        ({"HF_TOKEN": "new", "HF_HUB_DISABLE_IMPLICIT_TOKEN": 1}, None),
    ],
)
def test_which_token_is_sent(variables, sent, hub, tmp_path):
    write(tmp_path / "key", " saved\n")
    hub.fetch(HOME=tmp_path, **variables)
    assert {token for at_store, _, _, token, _ in hub.requests if not at_store} == {sent}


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
    hub.earlier[PINNED] = hub.folder
    assert "checksum of esm2-8m" in hub.fetch("esm2-8m", status=3).stderr
    assert set(hub.revisions) == {PINNED} and not hub.ranges_asked()


def test_two_runs_at_once_download_once(hub):
    hub.delay = 0.5
    both = [subprocess.Popen([FATSEQ, "models", "fetch", "lab/model"], env=environment(hub.env)) for _ in range(2)]
    assert [process.wait() for process in both] == [0, 0]
    assert hub.has_weights() and hub.ranges_asked() == [None]


def test_offline_and_absent(hub):
    for variable in ("HF_HUB_OFFLINE", "TRANSFORMERS_OFFLINE"):
        assert variable in hub.fetch(status=1, **{variable: "True"}).stderr and not hub.requests
    assert "404" in hub.fetch("lab/absent", status=1).stderr
