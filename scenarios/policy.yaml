# What the reference image must have proved before `harness promote` moves a tag to it. See docs/guides/promote.md.
version: 1
scenarios: [trainer-cuda]
scope: gpu
max_age: 24h
checks: [sync, native, libraries, device, cold-start]
immutable: ["v*"]
# To accept signed reports only, name the public half of the key that `qualify --sign-key` is given:
# keys: [ci.pub]
