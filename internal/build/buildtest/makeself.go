package buildtest

import (
	"crypto/sha256"
	"fmt"
	"strings"
)

// Makeself returns a self-extracting installer with the layout of makeself 2.4.2: a script, and then the payload.
// The script's sizes and sums are set as makeself sets them with --sha256 --nomd5 --nocrc. body is the rest of it.
func Makeself(label, body, payload string) string {
	script := fmt.Sprintf(`#!/bin/bash
# This script was generated using Makeself 2.4.2

umask 027
CRCsum="0000000000"
MD5="00000000000000000000000000000000"
SHA="%x"
TMPROOT=${TMPDIR:=/tmp}

label=%q
script="./run_main.sh"
filesizes="%d"
totalsize=""
keep="n"
skip="LINES"

offset=$(head -n "$skip" "$0" | wc -c)
%s
exit
`, sha256.Sum256([]byte(payload)), label, len(payload), body)
	return strings.Replace(script, "LINES", fmt.Sprint(strings.Count(script, "\n")), 1) + payload
}
