# Finds a Python that the kit has wheels for, and hands over to it. The caller sets $kit.

refuse() {
    printf 'gpu-kit: %s\n' "$1" >&2
    exit 2
}

start() {
    [ -d "$kit/wheels" ] || refuse "$kit has no wheels; copy the whole folder that \`make gpu-kit\` builds"
    # Any Python can run this. Its last line is the kind of interpreter, or the module that it lacks.
    ask='import ctypes, ssl, sys, sysconfig, zipfile, zlib; print(sysconfig.get_config_var("SOABI") or sys.version[:6])'
    found=
    for name in python3 python python3.13 python3.12 python3.11; do
        python=${HARNESS_KIT_PYTHON:-$name}
        if command -v "$python" >/dev/null; then
            kind=$("$python" -E -s -B -c "import sys; del sys.path[0]; $ask" 2>&1 </dev/null | tail -n 1)
            [ -f "$kit/wheels/$kind.txt" ] && exec "$python" -I -S -B "$kit/kit/unpack.py" "$@"
            found="$found
  $python: ${kind:-gave no answer}"
        fi
        [ -z "${HARNESS_KIT_PYTHON-}" ] || break
    done
    refuse "no supported Python. This kit is for:
$(cd "$kit/wheels" && for list in *.txt; do echo "  ${list%.txt}"; done)
Found:${found:- no ${HARNESS_KIT_PYTHON:-Python on PATH}}
Put one on PATH, or name it in HARNESS_KIT_PYTHON. For another processor, build with ARGS=\"--machine NAME\"."
}
