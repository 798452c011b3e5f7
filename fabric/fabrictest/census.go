package fabrictest

import (
	"fmt"
	"os"
	"runtime"
	"runtime/debug"
	"slices"
	"strconv"
	"strings"
	"time"
)

// leavesNothing fails the trial if a goroutine, descriptor or mapping outlives
// exercise and its cleanups.
func (t *trial) leavesNothing(exercise func(*trial)) {
	// The first run starts what lasts as long as the process, such as the netpoller.
	t.part("", exercise)
	t.exitIfDecided()

	// A finalizer would hide a forgotten file.
	defer debug.SetGCPercent(debug.SetGCPercent(-1))
	before := t.census()
	t.part("", exercise)
	t.exitIfDecided()
	for {
		var left []string
		for name, detail := range t.census() {
			if _, old := before[name]; !old {
				left = append(left, name+" "+detail)
			}
		}
		if len(left) == 0 {
			return
		}
		if t.ctx.Err() != nil {
			slices.Sort(left)
			t.failf("left behind: %s", strings.Join(left, "\n"))
		}
		time.Sleep(5 * time.Millisecond) // a goroutine may be on its way out
	}
}

// census names what the process holds, with any detail that helps to find it.
func (t *trial) census() map[string]string {
	held := map[string]string{}
	for stack := range strings.SplitSeq(allStacks(), "\n\n") {
		name, detail, _ := strings.Cut(stack, " [")
		held[name] = "[" + detail
	}
	for fd, target := range t.descriptors() {
		held[fmt.Sprintf("descriptor %d (%s)", fd, target)] = ""
	}
	maps, err := os.ReadFile("/proc/self/maps")
	t.ok(err, "listing mappings")
	for line := range strings.Lines(string(maps)) {
		// Private anonymous memory cannot be told from the runtime's own.
		if fields := strings.Fields(line); len(fields) > 5 && strings.HasSuffix(fields[1], "s") {
			held["mapping "+strings.Join(fields, " ")] = ""
		}
	}
	return held
}

// descriptors gives what each open descriptor refers to.
func (t *trial) descriptors() map[int]string {
	entries, err := os.ReadDir("/proc/self/fd")
	t.ok(err, "listing descriptors")
	open := map[int]string{}
	for _, entry := range entries {
		fd, _ := strconv.Atoi(entry.Name())
		// The one that listed the directory has gone by now.
		if target, err := os.Readlink("/proc/self/fd/" + entry.Name()); err == nil {
			open[fd] = target
		}
	}
	return open
}

func allStacks() string {
	for size := 1 << 16; ; size *= 4 {
		buf := make([]byte, size)
		if n := runtime.Stack(buf, true); n < size {
			return string(buf[:n])
		}
	}
}
