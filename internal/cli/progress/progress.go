// Package progress keeps one line of status at the foot of a terminal, and
// writes nothing at all to a pipe or a file.
//
//	meter := progress.New(os.Stderr)
//	defer meter.Close()
//	out := meter.Above(os.Stdout)
//	for i, step := range steps {
//		meter.Set(i, len(steps), step.name)
//		fmt.Fprintln(out, step.run())
//	}
package progress

import (
	"fmt"
	"io"
	"os"
	"strings"
	"sync"
	"time"
	"unicode"

	"golang.org/x/sys/unix"
)

const (
	// The line first shows after one interval, so quick work does not flicker.
	interval = 250 * time.Millisecond

	barWidth     = 20
	defaultWidth = 80
	eraseLine    = "\r\x1b[K"
)

// A Meter is the line of status. Goroutines may share it.
type Meter struct {
	terminal *os.File
	started  time.Time

	mu          sync.Mutex  // guards the rest, and writes to the terminal
	timer       *time.Timer // nil if the meter is closed or has no terminal
	done, total int
	label       string
	shown       bool
	midLine     bool // other output has left a line unfinished, which drawing would erase
}

// New returns a meter that draws on the file, if that is a terminal which can erase a line.
func New(terminal *os.File) *Meter {
	m := &Meter{terminal: terminal, started: time.Now()}
	if IsTerminal(terminal) {
		m.mu.Lock()
		defer m.mu.Unlock()
		m.timer = time.AfterFunc(interval, m.tick)
	}
	return m
}

// IsTerminal reports whether the file is a terminal that understands escape sequences.
func IsTerminal(file *os.File) bool {
	_, err := unix.IoctlGetTermios(int(file.Fd()), unix.TCGETS)
	return err == nil && os.Getenv("TERM") != "dumb"
}

// Set says how many steps of the total are done, and what is under way. With a
// total of zero there is no bar, only the label and the time. Set does no I/O.
func (m *Meter) Set(done, total int, label string) {
	m.mu.Lock()
	defer m.mu.Unlock()
	m.done, m.total, m.label = done, total, label
}

// Close erases the line for good. Writers from Above go on working.
func (m *Meter) Close() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.timer != nil {
		m.timer.Stop()
		m.timer = nil
	}
	m.erase()
}

// Above wraps other output that may reach the same terminal, so that it lands above the line.
func (m *Meter) Above(out io.Writer) io.Writer { return above{m, out} }

type above struct {
	meter *Meter
	out   io.Writer
}

func (a above) Write(text []byte) (int, error) {
	m := a.meter
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.shown {
		m.erase()
		defer m.draw()
	}
	if len(text) > 0 {
		m.midLine = text[len(text)-1] != '\n'
	}
	return a.out.Write(text)
}

func (m *Meter) tick() {
	m.mu.Lock()
	defer m.mu.Unlock()
	if m.timer != nil {
		m.draw()
		m.timer.Reset(interval)
	}
}

func (m *Meter) draw() {
	fd := int(m.terminal.Fd())
	// A job in the background would draw over the shell's prompt.
	if group, err := unix.IoctlGetInt(fd, unix.TIOCGPGRP); err == nil && group != unix.Getpgrp() {
		m.shown = false
		return
	}
	if m.midLine || m.label == "" && m.total == 0 {
		m.erase()
		return
	}
	width := defaultWidth
	if size, err := unix.IoctlGetWinsize(fd, unix.TIOCGWINSZ); err == nil && size.Col > 0 {
		width = int(size.Col)
	}
	fmt.Fprint(m.terminal, eraseLine, line(m.done, m.total, m.label, time.Since(m.started), width))
	m.shown = true
}

func (m *Meter) erase() {
	if m.shown {
		fmt.Fprint(m.terminal, eraseLine)
		m.shown = false
	}
}

// line stops short of the last column, since a line that wraps cannot be erased.
func line(done, total int, label string, elapsed time.Duration, width int) string {
	text := fmt.Sprintf("%v  %s", elapsed.Truncate(time.Second), label)
	if total > 0 {
		filled := min(max(done, 0), total) * barWidth / total
		text = fmt.Sprintf("[%-*s] %d/%d  %s", barWidth, strings.Repeat("=", filled), done, total, text)
	}
	runes := []rune(text)
	for i, r := range runes {
		if !unicode.IsPrint(r) {
			runes[i] = ' '
		}
	}
	return string(runes[:min(len(runes), width-1)])
}
