"""Reports about images that no engine could run, and keys to sign them with."""

import itertools
import json
from datetime import UTC, datetime, timedelta

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import ed25519

from harness.evidence.signing import signing_with
from harness.model.report import Report
from harness.release.policy import load_policy

H100 = "NVIDIA H100 80GB HBM3"


def ago(**span):
    return f"{datetime.now(UTC) - timedelta(**span):%Y-%m-%dT%H:%M:%SZ}"


def check(check_id, status="passed", kind="command", **more):
    return {"id": check_id, "kind": kind, "status": status, "summary": f"it {status}", **more}


class Desk:
    def __init__(self, folder):
        self.folder = folder
        self._numbers = itertools.count(1)

    def report(self, image, index=None, name="trainer", gpu=H100, key=None, subject=(), **fields):
        """What `qualify` writes after a pull of `image`, or of the index that holds it."""
        data = {
            "schema": 1,
            "gate": "qualify",
            "verdict": "qualified",
            "scope": "gpu" if gpu else "cpu-only",
            "started_at": ago(minutes=5),
            "seconds": 1.0,
            "subject": {
                "reference": f"{image.repository}:nightly",
                "id": image.config_digest,
                "config_digest": image.config_digest,
                "repository": image.repository,
                "digest": (index or image).digest,
                "manifest_digest": image.digest,
                "platform": image.platform,
                **dict(subject),
            },
            "scenario": {"name": name, "sha256": "a" * 64},
            "runner": {"target": "docker", "gpus": [{"name": gpu}] if gpu else []},
            "checks": [
                check("sync"),
                check("device", kind="gpu") if gpu else check("device", "skipped", "gpu", needs_gpu=True),
            ],
            **fields,
        }
        report = Report.model_validate(data)
        (folder := self.folder / f"run-{next(self._numbers)}").mkdir()
        (folder / "report.json").write_text(report.model_dump_json(by_alias=True, indent=2))
        if key:
            (folder / "report.dsse.json").write_text(signing_with(str(self.key(key)))(report))
        return folder / "report.json"

    def key(self, name, private=None, password=None):
        """NAME.pem and NAME.pub, made once."""
        if not (path := self.folder / f"{name}.pem").exists():
            private, pem = private or ed25519.Ed25519PrivateKey.generate(), serialization.Encoding.PEM
            lock = serialization.BestAvailableEncryption(password) if password else serialization.NoEncryption()
            path.write_bytes(private.private_bytes(pem, serialization.PrivateFormat.PKCS8, lock))
            public = private.public_key().public_bytes(pem, serialization.PublicFormat.SubjectPublicKeyInfo)
            path.with_suffix(".pub").write_bytes(public)
        return path

    def policy_file(self, text=""):
        (path := self.folder / f"policy-{next(self._numbers)}.yaml").write_text(f"version: 1\n{text}\n")
        return path

    def policy(self, text=""):
        return load_policy(self.policy_file(text))


def edited(path, change):
    data = json.loads(path.read_text())
    change(data)
    path.write_text(json.dumps(data))
    return path
