package pmi

import (
	"bufio"
	"crypto/rand"
	"crypto/sha256"
	"encoding/base64"
	"errors"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"sync"
)

// A Server adds two things to the protocol: a parent's string in the store of a
// spawned job, and a barrier that fails, naming a rank that has ended.
const (
	spawnedPrefix = "weft-spawned-"
	parentKey     = "weft1-parent"
	leftField     = "weft_left"
)

var parentEncoding = base64.RawURLEncoding

// MaxParent is the longest string that a Server can pass to its ranks.
const MaxParent = maxLine / 2

// ParentVariable holds ParentDigest for each spawned rank. A store can be altered on its way, and the environment cannot.
const ParentVariable = "PMI_PARENT_DIGEST"

// ParentDigest shows that a parent's string is the one that the launcher was given, and tells nothing of it.
func ParentDigest(parent string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(parent))) }

// A Server is the launcher's side for ranks that are all on one machine.
type Server struct {
	size  int
	store string
	abort func(rank, code int)

	mu      sync.Mutex // guards the rest
	values  map[string]string
	names   map[string]string
	waiting map[int]io.Writer // the ranks in the barrier
	left    []int             // the ranks that have ended
}

// NewServer returns a server for size ranks, whose [Client.Parent] gives parent.
// It calls abort when a rank asks for the whole job to end.
func NewServer(size int, parent string, abort func(rank, code int)) *Server {
	s := &Server{
		size: size, store: "weft-" + rand.Text(), abort: abort,
		values:  map[string]string{"PMI_process_mapping": fmt.Sprintf("(vector,(0,1,%d))", size)},
		names:   map[string]string{},
		waiting: map[int]io.Writer{},
	}
	if parent != "" {
		s.store = spawnedPrefix + rand.Text()
		s.values[parentKey] = parentEncoding.EncodeToString([]byte(parent))
	}
	return s
}

// Serve answers a rank until its connection ends. A line that is too long gets the last answer.
func (s *Server) Serve(rank int, conn io.ReadWriter) {
	lines := newScanner(conn)
	for lines.Scan() {
		switch request := parse(lines.Text()); request["cmd"] {
		case "barrier_in":
			s.update(func() { s.waiting[rank] = conn })
		case "abort":
			code, _ := strconv.Atoi(request["exitcode"])
			s.abort(rank, code)
		case "":
			if request["mcmd"] != "" && skipProgram(lines) {
				reply(conn, "spawn_result rc=1 msg=not_supported")
			}
		default:
			reply(conn, s.answer(request))
		}
	}
	if errors.Is(lines.Err(), bufio.ErrTooLong) {
		reply(conn, fmt.Sprintf("unknown rc=1 msg=line_over_%d_bytes", maxLine))
		_, _ = io.Copy(io.Discard, conn) // the rank may not read until it has written the rest
	}
}

// skipProgram reads one program of a spawn, and reports whether it is the last,
// which alone gets a reply. Here each line is one field, and may hold spaces.
func skipProgram(lines *bufio.Scanner) (last bool) {
	var total, soFar string
	for lines.Scan() {
		switch key, value, _ := strings.Cut(strings.TrimSpace(lines.Text()), "="); key {
		case "totspawns":
			total = value
		case "spawnssofar":
			soFar = value
		case "endcmd":
			return soFar == total
		}
	}
	return false
}

// Ended says that a rank's process is gone, so no barrier need wait for it.
func (s *Server) Ended(rank int) { s.update(func() { s.left = append(s.left, rank) }) }

// update makes a change, and ends the barrier if that decides it.
func (s *Server) update(change func()) {
	s.mu.Lock()
	change()
	var outcome string
	var released map[int]io.Writer
	if len(s.waiting) == s.size {
		outcome, released = "rc=0", s.waiting
	} else if i := slices.IndexFunc(s.left, func(rank int) bool { return s.waiting[rank] == nil }); i >= 0 {
		outcome, released = fmt.Sprintf("rc=1 msg=a_rank_has_ended %s=%d", leftField, s.left[i]), s.waiting
	}
	if released != nil {
		s.waiting = map[int]io.Writer{}
	}
	s.mu.Unlock()
	for _, conn := range released {
		reply(conn, "barrier_out "+outcome)
	}
}

func (s *Server) answer(request message) string {
	s.mu.Lock()
	defer s.mu.Unlock()
	name := request["service"]
	switch request["cmd"] {
	case "init":
		return "response_to_init pmi_version=1 pmi_subversion=1 " + status(request["pmi_version"] == "1")
	case "get_maxes":
		return "maxes rc=0 kvsname_max=256 keylen_max=64 vallen_max=1024"
	case "get_appnum":
		return "appnum rc=0 appnum=0"
	case "get_universe_size":
		return fmt.Sprint("universe_size rc=0 size=", s.size)
	case "get_my_kvsname":
		return "my_kvsname rc=0 kvsname=" + s.store
	case "put":
		s.values[request["key"]] = request["value"]
		return "put_result rc=0"
	case "get":
		value, found := s.values[request["key"]]
		return "get_result " + status(found) + field("value", value)
	case "publish_name":
		_, taken := s.names[name]
		if !taken {
			s.names[name] = request["port"]
		}
		return "publish_result " + status(!taken)
	case "lookup_name":
		port, found := s.names[name]
		return "lookup_result " + status(found) + field("port", port)
	case "unpublish_name":
		_, found := s.names[name]
		delete(s.names, name)
		return "unpublish_result " + status(found)
	case "finalize":
		return "finalize_ack rc=0"
	}
	return "unknown rc=1 msg=not_supported"
}

func status(ok bool) string {
	if ok {
		return "rc=0 msg=success"
	}
	return "rc=1 msg=failure"
}

// field is nothing for an empty value, which MPICH takes as a malformed line.
func field(key, value string) string {
	if value == "" {
		return ""
	}
	return " " + key + "=" + value
}

// reply ignores a failure, since Serve learns of a hang-up by reading.
func reply(conn io.Writer, line string) { _, _ = io.WriteString(conn, "cmd="+line+"\n") }
