#!/usr/bin/env bash
# Install shrinklab as a user would, outside the checkout, and sample a bundled table of each family.
#
# Usage: check_install.sh [INSTALLER-SOURCE ...]      (default: all six)
#   INSTALLER  pip, uv (highest versions) or lowest (uv with --resolution lowest-direct)
#   SOURCE     wheel (built from the working tree) or git (the last commit)
# PYTHON is the interpreter, by default that of `make install`. EXAMPLES are the tables to run.
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
python=${PYTHON:-$root/.env/bin/python}
examples=${EXAMPLES:-eight-schools rat-tumours pumps diabetes}
commit=$(git -C "$root" rev-parse HEAD)
[ $# -gt 0 ] || set -- {pip,uv,lowest}-{wheel,git}

scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
cd "$scratch"
"$python" -m venv tools
tools/bin/python -m pip install --quiet uv
uv=$scratch/tools/bin/uv

# From a copy, as a build in the checkout would pick up stale files from build/.
mkdir source
git -C "$root" ls-files -z --cached --others --exclude-standard |
    tar -C "$root" --null --ignore-failed-read -T - -cf - | tar -C source -xf -
"$uv" build --quiet --python "$python" --wheel --out-dir dist source

for way; do
    case ${way#*-} in
        wheel) package=$(echo "$scratch"/dist/*.whl) ;;
        git) package="shrinklab @ git+file://$root@$commit" ;;
        *) echo "$way: the source must be wheel or git." >&2; exit 2 ;;
    esac
    "$python" -m venv "$way"
    case ${way%-*} in
        pip) "$way/bin/python" -m pip install --quiet "$package" ;;
        uv) "$uv" pip install --quiet --python "$way" "$package" ;;
        lowest)
            # To uv, a package's own requirements are direct only if they are given as well.
            "$uv" pip install --quiet --python "$way" --resolution lowest-direct -r source/pyproject.toml "$package" ;;
        *) echo "$way: the installer must be pip, uv or lowest." >&2; exit 2 ;;
    esac
    echo "$way:" $("$uv" pip freeze --quiet --python "$way" | grep -E '^(numba|numpy|nutpie|pandas|pymc|scipy|typer)==')
    for name in $examples; do
        "$way/bin/shrinklab" example "$name" --out "$way/$name" >log 2>&1 || { cat log; exit 1; }
        test -s "$way/$name/posterior.nc"
        echo "  $name: sampled, and passed its checks"
    done
    rm -rf "$way"
done
