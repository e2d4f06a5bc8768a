#!/usr/bin/env bash
# Install the last commit as users would, without extras, and run the demo outside the checkout.
#
#     studies/installs.sh OLDEST_PYTHON NEWEST_PYTHON
#
# Root ignores permissions, so as root the read-only runs are by `nobody`, who must be able to
# run NEWEST_PYTHON.
set -euo pipefail
oldest=$(command -v "$1")
newest=$(command -v "$2")
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
trap 'chmod -R u+w "$scratch"; rm -rf "$scratch"' EXIT
chmod 755 "$scratch"
cd "$scratch"
unset PYTHONPATH NUMBA_CACHE_DIR XDG_CACHE_HOME

fail() { echo "FAILED: $*" >&2; exit 1; }

install() { # environment, Python, requirement
    "$2" -m venv "$1"
    "$1/bin/pip" install -q --only-binary :all: "$3"
}

demo() { # environment, then any command to run it under
    local name=$1 started=$SECONDS
    shift
    mkdir -p -m 777 "$name-home"
    rm -rf "$name-home/fieldfit-demo"
    (cd "$name-home" && HOME=$PWD "$@" "$scratch/$name/bin/fieldfit" demo >../demo.log 2>&1) ||
        fail "$name: $(cat demo.log)"
    [ -s "$name-home/fieldfit-demo/report.html" ] || fail "$name wrote no report"
    ! grep -i warning demo.log || fail "$name warned"
    echo "$name, $("$name/bin/python" -V): the demo took $((SECONDS - started)) s"
}

cached() { find "$1" -name '*.nb[ci]' "${@:2}"; }

git clone -q "$checkout" source
install builder "$oldest" build
builder/bin/python -m build -o dist source >build.log 2>&1 || fail "$(cat build.log)"
wheel=$(echo "$scratch"/dist/*.whl)
builder/bin/python -m zipfile -l "$wheel" >wheel.txt
for file in report/page.html py.typed; do
    grep -q "^fieldfit/$file " wheel.txt || fail "the wheel lacks $file"
done
tar tzf dist/*.tar.gz | cut -d/ -f2- | grep -vx PKG-INFO | sort >sdist.txt
junk=$(git -C source ls-files | sort | comm -13 - sdist.txt)
[ -z "$junk" ] || fail "the sdist holds $junk"
du -k dist/*

install from-wheel "$oldest" "$wheel"
demo from-wheel
install from-git-oldest "$oldest" "git+file://$checkout"
demo from-git-oldest
install from-git-newest "$newest" "git+file://$checkout"
demo from-git-newest

install read-only "$newest" "$wheel"
chmod -R a-w read-only
user=(env)
[ "$(id -u)" != 0 ] || user=(setpriv --reuid nobody --regid "$(id -g nobody)" --clear-groups)
demo read-only "${user[@]}"
[ -n "$(cached read-only-home)" ] && [ -z "$(cached read-only)" ] ||
    fail "the cache is not in the user's folder"
touch before
demo read-only "${user[@]}"
[ -z "$(cached read-only-home -newer before)" ] || fail "the cache was not reused"

HOME=$scratch/read-only "${user[@]}" read-only/bin/python -c \
    "import fieldfit as ff; ff.sample.balanced([[0, 0], [0, 1], [1, 0]], 2)" 2>homeless.log ||
    fail "with no cache folder at all: $(cat homeless.log)"
grep -q NUMBA_CACHE_DIR homeless.log || fail "with no cache folder at all, it gave no advice"
echo "All installs work."
