name: GPU image harness
description: Lints, qualifies and promotes GPU container images, with the harness at this action's own ref.
branding: {icon: check-circle, color: green}

inputs:
  command:
    description: qualify, lint, preflight, promote, nightly, doctor or prewarm; or install, which only puts harness on PATH
    default: qualify
  image:
    description: "qualify, prewarm: the image"
  scenario:
    description: "qualify, lint: the scenario file"
  baseline:
    description: "qualify: an earlier report, or its folder, to compare with. Keep it outside out."
  gpu:
    description: "qualify, nightly, doctor: require, auto or off"
  set:
    description: "qualify, lint, nightly: NAME=VALUE, one on each line"
  workflow:
    description: "lint: workflow files or globs, one on each line"
  root:
    description: "preflight: the checkout that holds benchmarks/ and configs/. Default: the working directory."
  matrix:
    description: "preflight: the file that holds the matrix"
  plan:
    description: "nightly: the plan file"
  history:
    description: "nightly: the file of earlier runs. Keep it outside the workspace, which a checkout wipes. Default: in out."
  sign-key:
    description: "qualify, promote, nightly: the private key itself, from a secret"
  report:
    description: "promote: report files or globs, one on each line"
  to:
    description: "promote: the tag to move"
  policy:
    description: "promote: the policy file"
  apply:
    description: "promote, nightly: true writes to the registry; without it, they only show what they would do"
  out:
    description: "qualify, lint, nightly: where the reports go. Default: harness-out."
  args:
    description: Any other arguments, one on each line. No shell reads them.
  working-directory:
    description: Where the command runs
    default: .
  python:
    description: "The interpreter for the harness, 3.11 or newer. Default: the first such on PATH."
  trust-checkout:
    description: true lets the action run from inside the workspace, where the tree under test could have changed it

outputs:
  exit-code:
    description: The command's exit code
    value: ${{ steps.run.outputs.exit-code }}
  verdict:
    description: "qualify, nightly: qualified, rejected, error or incomplete"
    value: ${{ steps.run.outputs.verdict }}
  scope:
    description: "qualify, nightly: gpu or cpu-only"
    value: ${{ steps.run.outputs.scope }}
  image:
    description: "qualify: what was tested, as repository@digest; or its ID, if no registry has it"
    value: ${{ steps.run.outputs.image }}
  out:
    description: "qualify, lint, nightly: the absolute path of the folder with this run's reports"
    value: ${{ steps.run.outputs.out }}
  matrix:
    description: "preflight: the matrix on one line, if every point binds"
    value: ${{ steps.run.outputs.matrix }}

# Inputs reach the scripts only as variables. An expression in `run` would let a branch's name be code.
runs:
  using: composite
  steps:
    - id: install
      name: Install the harness
      shell: bash
      env:
        ACTION_REF: ${{ github.action_ref }}
        INPUT_PYTHON: ${{ inputs.python }}
        INPUT_TRUST_CHECKOUT: ${{ inputs.trust-checkout }}
      run: exec bash "$GITHUB_ACTION_PATH/action/install"

    - id: run
      name: Run the harness
      shell: bash
      working-directory: ${{ inputs.working-directory }}
      env:
        HARNESS_VENV: ${{ steps.install.outputs.venv }}
        INPUT_COMMAND: ${{ inputs.command }}
        INPUT_IMAGE: ${{ inputs.image }}
        INPUT_SCENARIO: ${{ inputs.scenario }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_GPU: ${{ inputs.gpu }}
        INPUT_SET: ${{ inputs.set }}
        INPUT_WORKFLOW: ${{ inputs.workflow }}
        INPUT_ROOT: ${{ inputs.root }}
        INPUT_MATRIX: ${{ inputs.matrix }}
        INPUT_PLAN: ${{ inputs.plan }}
        INPUT_HISTORY: ${{ inputs.history }}
        INPUT_SIGN_KEY: ${{ inputs.sign-key }}
        INPUT_REPORT: ${{ inputs.report }}
        INPUT_TO: ${{ inputs.to }}
        INPUT_POLICY: ${{ inputs.policy }}
        INPUT_APPLY: ${{ inputs.apply }}
        INPUT_OUT: ${{ inputs.out }}
        INPUT_ARGS: ${{ inputs.args }}
      run: exec "$HARNESS_VENV/bin/python" -I "$GITHUB_ACTION_PATH/action/run.py"
