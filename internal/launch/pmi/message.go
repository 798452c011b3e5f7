// Package pmi speaks version 1 of the Process Management Interface, through
// which a launcher gives its ranks a key-value store, a barrier and a name service.
//
// A [Client] talks to MPICH's mpiexec, to Slurm's pmi2 plugin or to a [Server],
// which MPICH's own programs can use too. Each message is a line of key=value
// fields, so no key, value or name may hold a space or a newline.
package pmi

import (
	"bufio"
	"fmt"
	"io"
	"strings"
)

// maxLine bounds a message in either direction, with its newline, and a whole value.
const maxLine = 64 << 10

var errTooLong = fmt.Errorf("over the limit of %d bytes", maxLine)

// A message is the fields of one line.
type message map[string]string

func parse(line string) message {
	m := message{}
	for field := range strings.FieldsSeq(line) {
		key, value, _ := strings.Cut(field, "=")
		m[key] = value
	}
	return m
}

// ok allows for Slurm, which leaves rc out of some replies and says info=fail.
func (m message) ok() bool { return (m["rc"] == "" || m["rc"] == "0") && m["info"] != "fail" }

func newScanner(r io.Reader) *bufio.Scanner {
	lines := bufio.NewScanner(r)
	lines.Buffer(make([]byte, 512), maxLine)
	return lines
}
