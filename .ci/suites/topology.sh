#!/bin/bash
# The AMD backends on recorded machines, against the real HSA runtime. With `bench`, the benchmarks.
source "$(dirname "$0")/../lib.sh"

debian gcc libc6-dev linux-libc-dev libdrm-dev ocl-icd-libopencl1 pocl-opencl-icd libxml2-utils
conda_forge rocr rocr-runtime=6.3.3

suite=$PWD/target/topology-suite
export GPUSCOPE_ROCR=$TOOLS/rocr GPUSCOPE_TOPOLOGY_SUITE=$suite
rm -rf "$suite"
mkdir -p "$suite/include"

unpack_machines() {
  local archive links
  for archive in "$SHARED"/data/amd/kfd/*.tar.gz "$SHARED/data/amd/hwmon.tar.gz"; do
    tar -xzf "$archive" -C "$suite"
  done
  chmod -R u+w "$suite"

  # Node 2 gets a second link to two of its peers: a heavier one, and one with no peer DMA.
  cp -r "$suite/mi210-2hives-8" "$suite/mi210-differing-links"
  links=$suite/mi210-differing-links/nodes/2/p2p_links
  sed -i 's/^node_to .*/node_to 3/' "$links/1/properties"
  sed -i 's/^node_to .*/node_to 4/; s/^flags .*/flags 17/' "$links/2/properties"
}
if has_vendor_data; then unpack_machines; fi

ln -s /usr/include/libdrm "$suite/include/drm"
cc -O1 -shared -fPIC -I"$suite/include" -I"$suite/include/drm" -o "$suite/fakekfd.so" tests/rigs/fakekfd.c -ldl
cc -O2 -I"$GPUSCOPE_ROCR/include" -o "$suite/hsa_answers" tests/rigs/hsa_answers.c \
  -L"$GPUSCOPE_ROCR/lib" -Wl,-rpath-link,"$GPUSCOPE_ROCR/lib" -lhsa-runtime64

if [[ ${1:-} == bench ]]; then
  cargo bench --bench topology
else
  ignored_tests topology
fi
