#!/bin/bash
# Python's stacks and lines, on each release of CPython that is known and on two that are not.
source "$(dirname "$0")/../lib.sh"

debian gcc pocl-opencl-icd
known=()
for v in 3.10 3.11 3.12 3.13 3.14; do
  conda_forge "python-$v" "python=$v" pyopencl
  known+=("$TOOLS/python-$v/bin/python")
done
conda_forge python-3.9 python=3.9
conda_forge python-free-threaded python-freethreading=3.14

GPUSCOPE_TEST_PYTHONS=$(IFS=:; echo "${known[*]}") \
  GPUSCOPE_TEST_UNKNOWN_PYTHONS=$TOOLS/python-3.9/bin/python:$TOOLS/python-free-threaded/bin/python \
  OCL_ICD_VENDORS=/etc/OpenCL/vendors/ cargo test --test record -- --ignored python::
