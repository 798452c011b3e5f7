package main

import (
	"fmt"
	"os"
	"strings"
	"unicode"

	"github.com/weft-fabric/weft/internal/cli/progress"
)

// showStatus tells a terminal what the command is doing, until done is called.
func showStatus(label string) (done func()) {
	meter := progress.New(os.Stderr)
	meter.Set(0, 0, label)
	return meter.Close
}

// printable removes control characters and line breaks from text that another host sent.
func printable(text string) string {
	return strings.NewReplacer("\n", " ", "\t", " ").Replace(printableLines(text))
}

// printableLines is printable for text that has lines and tabs of its own.
func printableLines(text string) string {
	return strings.Map(func(r rune) rune {
		if unicode.IsPrint(r) || r == '\n' || r == '\t' {
			return r
		}
		return ' '
	}, text)
}

func counted(n int, noun string) string {
	if n != 1 {
		noun += "s"
	}
	return fmt.Sprint(n, " ", noun)
}
