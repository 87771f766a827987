PYTHON ?= python3
BIN := .venv/bin
INSTALLED := .venv/.installed

# Nothing is compiled at installation, so each module must be able to keep its bytecode at first use.
unexport PYTHONDONTWRITEBYTECODE

SCENARIO ?= scenarios/trainer-cuda.yaml
ARGS ?=
PROFILE ?= cuda
REGISTRY_PORT ?= 5000
# The bundle that this host's Python trusts, which follows SSL_CERT_FILE. Empty leaves it out of builds.
CA_BUNDLE ?= $(shell $(PYTHON) -c 'import ssl; print(ssl.get_default_verify_paths().cafile or "")')
# Gives uv the index and the certificates that pip uses.
UV_ENV = $(if $(PIP_INDEX_URL),UV_DEFAULT_INDEX="$$PIP_INDEX_URL") $(if $(CA_BUNDLE),SSL_CERT_FILE="$(CA_BUNDLE)")
COMPOSE ?= $(shell docker compose version >/dev/null 2>&1 && echo docker compose || echo docker-compose)

.PHONY: test test-thorough test-gpu test-large test-podman gallery corpus docs preflight-conformance bench quick lint format pins
.PHONY: gpu-kit qualify demo reference compose candidate nightly base lock certs clean-test-images help

# The base image is made meanwhile. If that fails, the tests that need it say why.
test: ## Lint, types, import contracts and every test that needs neither a GPU nor gigabytes
	@images/base/ensure >/dev/null 2>&1 & $(MAKE) --no-print-directory lint; status=$$?; wait; exit $$status
	@$(BIN)/python -m compileall -q harness
	$(BIN)/pytest -n 4 --dist loadfile --no-loadscope-reorder

test-thorough: test ## The same as make test

quick: lint ## The same, without the slow tests and those that need an engine
	$(BIN)/pytest -n 2 --dist loadfile -m "not engine and not slow and not large and not gallery and not podman and not gpu"

test-gpu: $(INSTALLED) ## The tests that need a real GPU
	$(BIN)/pytest -m gpu

gpu-kit: $(INSTALLED) ## Build gpu-kit/: the harness and those tests, for a GPU machine with no network
	@$(UV_ENV) $(BIN)/python -m kit.build $(ARGS)

test-large: $(INSTALLED) base certs ## Build and qualify a real torch image of several gigabytes
	$(BIN)/pytest -m large -s

test-podman: $(INSTALLED) base ## Qualify images through a Podman service of the tests' own
	$(BIN)/pytest -m podman tests/targets/test_podman.py

gallery: $(INSTALLED) base certs ## Build a broken image for each known fault, and count what is found
	$(BIN)/pytest -m gallery tests/gallery -s

clean-test-images: $(INSTALLED) ## Remove the images that HARNESS_TEST_KEEP_IMAGES=1 kept for this checkout
	$(BIN)/python -m tests.support.images

corpus: $(INSTALLED) base ## Build and qualify real images, working and broken; takes ARGS="NAME ... --keep"
	$(BIN)/python corpus/run.py $(ARGS)

preflight-conformance: $(INSTALLED) ## Compare preflight with recorded upstream verdicts; takes DATA=folder
	@test -f "$(DATA)/expected-problems.json" || { \
		echo "Name the data's folder, as docs/status.md describes it: make $@ DATA=folder" >&2; exit 2; }
	$(BIN)/python tests/preflight/conformance.py "$(DATA)"

bench: $(INSTALLED) reference ## Run the benchmarks whose figures are in docs/
	status=0; for benchmark in benchmarks/[a-z]*.py; do $(BIN)/python $$benchmark || status=1; done; exit $$status

lint: $(INSTALLED) ## Lint, types and import contracts
	$(BIN)/ruff check .
	$(BIN)/ruff format --check .
	$(BIN)/mypy
	$(BIN)/lint-imports --no-logo

format: $(INSTALLED) ## Format the code and apply safe fixes
	$(BIN)/ruff format .
	$(BIN)/ruff check --fix .

docs: $(INSTALLED) ## Generate the pages of docs/reference that come from the code
	$(BIN)/python docs/generate.py

pins: $(INSTALLED) ## Move constraints.txt to the newest releases
	$(BIN)/uv pip compile --quiet --upgrade --universal --python-version 3.11 --extra dev \
		--no-header --no-annotate pyproject.toml --output-file constraints.txt

qualify: $(INSTALLED) reference ## Build the reference image and qualify it; takes SCENARIO= and ARGS=
	$(BIN)/harness qualify --scenario $(SCENARIO) $(if $(PIP_INDEX_URL),--set "PIP_INDEX_URL=$$PIP_INDEX_URL") $(ARGS)

demo: $(INSTALLED) base certs ## The whole story on this machine, from lint to rollback
	@$(if $(CA_BUNDLE),SSL_CERT_FILE="$(CA_BUNDLE)") examples/demo/run

reference: base lock certs ## Only what the reference image's build needs: base, lock, CA bundle

compose: base certs ## Run the harness in a container: make compose ARGS="qualify --image TAG"
	$(COMPOSE) build harness
	$(COMPOSE) run --rm harness $(ARGS)

candidate: CANDIDATE = localhost:$(REGISTRY_PORT)/trainer:nightly-$(PROFILE)
candidate: reference ## Build the reference image, and push it to Compose's registry; takes PROFILE=cuda|rocm
	$(COMPOSE) up --detach --build registry
	docker build --network $${BUILD_NETWORK:-host} --build-arg PIP_INDEX_URL \
		--build-arg EXTRA=$(PROFILE:cuda=cuda12) --tag $(CANDIDATE) images/trainer
	docker push $(CANDIDATE)

nightly: reference ## Run the nightly job in Compose; takes PROFILE= and ARGS=
	$(COMPOSE) build harness registry
	$(COMPOSE) --profile $(PROFILE) run --rm nightly-$(PROFILE) $(ARGS)

base:
	@images/base/ensure

# Runs every time: uv leaves a current lock alone, and it alone can tell that the index has changed.
lock: $(if $(wildcard $(BIN)/uv),,$(INSTALLED))
	@$(UV_ENV) $(BIN)/uv lock --quiet --python $(BIN)/python --project images/trainer/runtime

# Copied and then renamed, so that a build running beside this one never reads half a bundle.
certs:
	@bundle="$(CA_BUNDLE)"; for copy in images/trainer/certs/host.crt images/harness/certs/host.crt; do \
		if [ -z "$$bundle" ]; then rm -f $$copy; \
		elif ! cmp -s "$$bundle" $$copy; then cp "$$bundle" $$copy.$$$$ && mv $$copy.$$$$ $$copy || exit 1; fi; \
	done

help: ## List these targets
	@awk -F ':.*## ' '/^[a-z-]+:.*## / { printf "  make %-21s %s\n", $$1, $$2 }' $(MAKEFILE_LIST)

$(INSTALLED): pyproject.toml constraints.txt
	@$(PYTHON) -c 'import sys; sys.exit(sys.version_info < (3, 11))' 2>/dev/null || { \
		echo "Python 3.11 or newer is needed, but $(PYTHON) is $$($(PYTHON) --version 2>/dev/null || echo missing)." \
			"Name another: make PYTHON=python3.11" >&2; exit 1; }
	@$(PYTHON) -c 'import ensurepip, venv' 2>/dev/null || { \
		echo "$(PYTHON) cannot make a venv. On Debian and Ubuntu: apt-get install python3-venv" >&2; exit 1; }
	$(PYTHON) -m venv .venv
	$(BIN)/pip install --quiet --no-compile --constraint constraints.txt --editable '.[dev]'
	touch $@
