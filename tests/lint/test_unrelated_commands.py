"""A command leaves alone the paths that it does not name, so it neither hides a fault nor casts doubt."""

import pytest

from tests.support.images import CACHE, COPY_CACHE, PROJECT, PYPROJECT, WARM
from tests.support.source import SHIP, pattern

UNRELATED = [
    "curl -fsSL -o /tmp/profiler.deb https://files.invalid/profiler.deb && dpkg -i /tmp/profiler.deb",
    "curl -fsSL https://files.invalid/tool.tgz | tar -xz -C /usr/local/bin",
    "curl -LsSf https://astral.sh/uv/install.sh | sh",
    "curl -fsSL https://files.invalid/key | gpg --dearmor -o /usr/share/keyrings/k.gpg",
    "wget -qO /usr/local/bin/yq https://files.invalid/yq_$(uname -m) && chmod +x /usr/local/bin/yq",
    "wget -q https://files.invalid/keyring.deb && dpkg -i keyring.deb && rm keyring.deb",
    "cd /tmp && curl -O https://files.invalid/cli.zip && unzip -q cli.zip && ./cli/install && rm -rf /tmp/*",
    "git clone --depth 1 https://files.invalid/ucx.git /tmp/ucx && cd /tmp/ucx && ./configure --prefix=/opt/ucx && make install",
    "git config --global --add safe.directory '*' && git lfs install",
    'for lib in /opt/vendor/*.so; do ln -s "$lib" "/usr/local/lib/$(basename "$lib")"; done',
    "for tool in $(ls /usr/local/cuda/bin); do ln -sf /usr/local/cuda/bin/$tool /usr/local/bin/$tool; done",
    "for try in $(seq 3); do apt-get install -y git && break; sleep 5; done",
    'while read -r name; do apt-get install -y "$name"; done < /etc/packages',
    "find /usr/local/cuda -name '*.a' -delete",
    "find / -name __pycache__ -type d -prune -exec rm -rf {} +",
    "find /usr -name '*.so' | xargs strip --strip-unneeded",
    "find / -xdev -perm /6000 -type f -exec chmod a-s {} + || true",
    "dpkg -l | awk '/^rc/ {print $2}' | xargs -r apt-get purge -y",
    "/opt/conda/bin/conda clean --all --yes",
    "conda install -y -c conda-forge ffmpeg && conda clean -afy",
    "pip install --no-cache-dir awscli && pip cache purge",
    "python3 -m pip uninstall -y wandb",
    "uv tool install ruff && uv python install 3.12",
    "uv pip install --system --no-cache-dir py-spy",
    "npm install -g pnpm && npm cache clean --force",
    "rm -rf /tmp/* /var/tmp/* /var/lib/apt/lists/* /root/.cache/pip ~/.npm",
    'rm -rf "$(python3 -c \'import sysconfig; print(sysconfig.get_path("stdlib"))\')/test"',
    "python3 -c 'import torch; print(torch.__version__)'",
    "python3 -m nltk.downloader -d /usr/share/nltk_data punkt",
    "hf download org/model --local-dir /models",
    "ssh-keygen -A && sed -i 's/#Port 22/Port 2222/' /etc/ssh/sshd_config",
    "echo /usr/local/lib > /etc/ld.so.conf.d/local.conf && ldconfig",
    "ln -snf /usr/share/zoneinfo/$TZ /etc/localtime && echo $TZ > /etc/timezone",
    'if [ "$(uname -m)" = aarch64 ]; then apt-get install -y libatomic1; else echo none; fi',
    ". /etc/os-release && echo $ID",
    "nvcc --version && fc-cache -f && mandb",
]


def everywhere(command, final, warm):
    """Before and after each step that matters, and in the project's folder too."""
    run = f"RUN {command}"
    return pattern(f"{run}\n{final}\n{run}\nWORKDIR {PROJECT}\n{run}", f"{run}\n{warm}\n{run}")


@pytest.mark.parametrize("command", UNRELATED)
def test_working_dockerfile_stays_clean(judge, command):
    assert judge(everywhere(command, SHIP, f"RUN {WARM} --extra cuda")) == {}


@pytest.mark.parametrize("command", UNRELATED)
def test_faults_are_still_found(judge, command):
    whole = f"{COPY_CACHE}\nCOPY --from=builder {PROJECT} {PROJECT}"
    stale = {"project/pyproject.toml": PYPROJECT.replace('"plain"', '"plain", "new"')}
    said = judge(everywhere(command, whole, f"RUN {WARM}"), files=stale)
    words = {"lock": "owned by root", "tree": "gets unexpected", "fresh": "is stale", "sync": "without extra cuda"}
    assert [name for name in words if not said[name].startswith("failed") or words[name] not in said[name]] == [], said


@pytest.mark.parametrize("command", UNRELATED)
def test_lost_cache_is_still_found(judge, command):
    mounted = f"RUN --mount=type=cache,target={CACHE} {WARM} --extra cuda"
    said = judge(everywhere(command, SHIP.replace(COPY_CACHE, ""), mounted))["sync"]
    assert said.startswith("failed")
    assert "it is inside the mount" in said


@pytest.mark.parametrize(
    "command",
    [
        "curl -fsSL https://files.invalid/setup | bash",
        "/tmp/installer.run --silent",
        "python3 /tmp/fetch.py",
        "make -C /tmp/source install",
        "tar -xf /tmp/models.tar -C /srv",
    ],
)
def test_what_a_script_may_make_is_not_called_missing(judge, command):
    check = "- {id: model, kind: file, path: /srv/model/weights}"
    copy = "COPY --from=builder /srv/model/weights /srv/model/"
    assert judge(pattern("RUN true"), check)["model"].startswith("failed")
    assert "only a build can tell" in judge(pattern(f"RUN {command}"), check)["model"]
    assert "is not in the stage builder" in judge(pattern(copy, "RUN true"), check)["dockerfile"]
    assert "dockerfile" not in judge(pattern(copy, f"RUN {command}"), check)


def test_script_may_have_warmed_the_cache_only_where_no_sync_does(judge):
    script = "RUN cd /tmp && /opt/tools/prepare.sh"
    assert judge(pattern(warm=script))["sync"].startswith("warned")
    assert "without extra cuda" in judge(pattern(warm=f"{script}\nRUN {WARM}"))["sync"]


def test_sync_with_unknown_options_is_still_lost_in_a_mount(judge):
    warm = f"RUN make -C /tmp/tool\nRUN --mount=type=cache,target={CACHE} {WARM} $(cat /etc/options)"
    assert "it is inside the mount" in judge(pattern(warm=warm))["sync"]


@pytest.mark.parametrize("command", [f"find {CACHE} -name '*.a' -delete", f"if [ -e /x ]; then rm -r {CACHE}/a; fi"])
def test_removal_does_not_bring_back_a_cache(judge, command):
    assert "is not kept" in judge(pattern(f"{SHIP}\nRUN uv cache clean\nRUN {command}"))["sync"]


def test_compiling_adds_bytecode_and_changes_nothing_else(judge):
    checks = f"""
        - {{id: fresh, kind: uv-lock, project: {PROJECT}}}
        - {{id: bare, kind: file, path: {PROJECT}/src/__pycache__, exists: false}}
    """
    said = judge(f"FROM debian\nWORKDIR {PROJECT}\nCOPY project .\nRUN python3 -m compileall -q .", checks)
    assert {name: text[:6] for name, text in said.items()} == {"bare": "warned"}
