#!/bin/bash
# Plans and values on AMD's own definitions and runs, against the peers' answers.
source "$(dirname "$0")/../lib.sh"

ignored_tests counters
