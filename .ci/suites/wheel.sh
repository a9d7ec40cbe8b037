#!/bin/bash
# What a Python user does: install the wheel or the checkout, follow the README, and use the module.
source "$(dirname "$0")/../lib.sh"

debian gcc libc6-dev linux-libc-dev binutils chromium pocl-opencl-icd ocl-icd-opencl-dev libdrm-dev libdrm-amdgpu1 \
  libelf1 libnuma1
pypi wheel-tools "maturin==1.17.*" "ziglang==0.17.*"
pypi wheel-user pyarrow pyopencl pandas polars duckdb cloudpickle ipython playwright pytest "mypy==1.18.*" pyarrow-stubs
conda_forge glibc-2.17 sysroot_linux-64=2.17
conda_forge hip-6.3.3 hip-runtime-amd=6.3.3
conda_forge pytorch-2.10 "pytorch=2.10.0=cpu_mkl*" python=3.12 pyopencl
pythons=()
for version in 3.10 3.14; do
  conda_forge "python-$version" "python=$version" pyopencl
  pythons+=("$TOOLS/python-$version/bin/python")
done

checkout=$PWD user=$TOOLS/wheel-user/bin work=$TOOLS/wheel-work
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
export OCL_ICD_VENDORS=/etc/OpenCL/vendors/ PYTHONDONTWRITEBYTECODE=1

maturin() { PATH=$TOOLS/wheel-tools/bin:$PATH command maturin "$@"; }
# Nothing that the user runs can find Rust.
as_user() { (cd "$scratch" && PATH=$user:/usr/bin:/bin "$@"); }

# The wheel is made from the sdist, which must therefore be whole. Fixed paths let Cargo reuse its work.
build_wheel() {
  maturin sdist --out "$scratch/dist"
  rm -rf "$work/source"
  mkdir -p "$work/source"
  tar -C "$work/source" --touch --strip-components 1 -xf "$scratch"/dist/*.tar.gz
  (cd "$work/source" && maturin build --zig --compatibility manylinux2014 --target-dir "$work/target" --out "$scratch/dist")
  "$user/pip" install -q --no-index --force-reinstall --no-deps "$scratch"/dist/gpuscope-*-py3-none-*manylinux_2_17_*.whl
  "$user/pip" check
}

archives_hold_every_file() {
  local missing files
  # Cargo leaves out the folders that are packages of their own.
  files=$(git ls-files ':!examples/wgpu' ':!benches/embedding/tracy' | sort)
  missing=$(comm -23 <(echo "$files") <(cd "$work/source" && find . -type f -printf '%P\n' | sort))
  missing+=$(comm -23 <(echo "$files") <(cargo package --list --allow-dirty | sort))
  [[ -z $missing ]] || { echo "An archive lacks: $missing"; return 1; }
}

# No audit sees what the command embeds. So the glibc of the wheel's tag binds every symbol of all three.
embedded_files_load_on_the_oldest_glibc() {
  local file said glibc=("$TOOLS"/glibc-2.17/*/sysroot/lib64)
  # shellcheck disable=SC2016 # The recorder sets the variable.
  as_user gpuscope record -q -o empty.gscope -- sh -c 'cd "${GPUSCOPE_PYTHON_AGENT%/*}" && cp libgpuscope_agent.so signal-witness "$0"' "$scratch"
  for file in "$user/gpuscope" "$scratch"/{libgpuscope_agent.so,signal-witness}; do
    said=$(LD_TRACE_LOADED_OBJECTS=1 LD_WARN=1 LD_BIND_NOW=1 "${glibc[0]}/ld-2.17.so" --library-path "${glibc[0]}" "$file" 2>&1)
    if [[ $said != *"${glibc[0]}/libc.so.6"* ]] || grep -E 'not found|undefined symbol' <<<"$said"; then
      echo "$file does not load on glibc 2.17: $said"
      return 1
    fi
  done
  readelf --dynamic "$scratch/libgpuscope_agent.so" | grep NODELETE
}

follow_readme() {
  fenced python | awk -v folder="$scratch" '/^# [a-z]+\.py$/ { file = folder "/" $2 } { print > file }'
  as_user bash -ex <(fenced console | sed -n 's/^\$ //p') | tee "$scratch/printed"
  fenced console | grep -v '^\$ ' | diff - "$scratch/printed"
}

check_types() {
  local mypy=("$user/mypy" --strict --cache-dir "$work/mypy-cache")
  "${mypy[@]}" python/gpuscope benches/package.py
  as_user "${mypy[@]}" "$checkout/tests/package/typed_user.py"
}

run_tests() {
  local rig=$scratch/rig cuda=(cc -O2 -shared -fPIC "-Wl,-soname,libcuda.so.1" tests/programs/odd_cuda.c)
  mkdir -p "$rig/include"
  "${cuda[@]}" -o "$rig/cuda.so"
  "${cuda[@]}" -DNO_STUBS -o "$rig/cuda-unhooked.so"
  ln -s /usr/include/libdrm "$rig/include/drm"
  cc -O1 -shared -fPIC -I"$rig/include" -I"$rig/include/drm" -o "$rig/fakekfd.so" tests/rigs/fakekfd.c -ldl
  tests/rigs/hip/make-topology "$rig/topology"
  ln -s "$TOOLS/hip-6.3.3" "$rig/hip"
  export GPUSCOPE_TEST_RIG=$rig GPUSCOPE_TEST_PYTHONS=${pythons[*]} GPUSCOPE_TEST_TORCH=$TOOLS/pytorch-2.10/bin/python
  as_user pytest -q -p no:cacheprovider "$checkout/tests/package"
}

# It shares the checkout's build folder, and is unoptimised too.
install_the_checkout() {
  MATURIN_PEP517_ARGS="--profile dev" "$user/pip" install -q --no-deps --target "$scratch/target" .
  "$scratch/target/bin/gpuscope" demo -o "$scratch/demo.gscope" >/dev/null
  PYTHONPATH=$scratch/target PATH=/nowhere "$user/python" -c \
    'import gpuscope, sys; assert gpuscope.__file__.startswith(sys.argv[1]) and gpuscope.load(sys.argv[1] + "/demo.gscope").commands' "$scratch"
}

(($#)) || set -- build_wheel archives_hold_every_file embedded_files_load_on_the_oldest_glibc follow_readme check_types run_tests \
  install_the_checkout
for step in "$@"; do
  echo "-- $step, at $SECONDS s"
  "$step"
done
