package fabric

import (
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"
	"unicode"

	"github.com/weft-fabric/weft/internal/setting"
	"github.com/weft-fabric/weft/providers/verbs"
)

// psmNames are libfabric's providers for Omni-Path and its kin. Each does the
// jobs of shm and verbs, and is steered by PSM2's variables.
var psmNames = []string{"psm2", "psm3", "opx"}

// psmMaxRails is PSM2's own limit.
const psmMaxRails = 4

// A psmChoice is what PSM2's variables come to.
type psmChoice struct {
	shm, verbs bool
	ports      []verbs.UnitPort
	nearOnly   bool
	maxPorts   int
}

// readPSM is called only when one of psmNames is chosen, since the variables may
// otherwise be meant for another library in the same job.
func (s *settings) readPSM() (c psmChoice, err error) {
	c.shm, c.verbs = true, true
	for _, step := range []struct {
		field, text string
		read        func(string) error
	}{
		{fieldPSMDevices, s.PSM2.Devices, c.readDevices},
		{fieldPSMMultirail, s.PSM2.Multirail, c.readMultirail},
		{fieldPSMMap, s.PSM2.MultirailMap, c.readMap},
		{fieldPSMMultiEP, s.PSM2.MultiEP, checkMultiEP},
		{fieldPSMTraceMask, s.PSM2.TraceMask, s.readTraceMask},
	} {
		if text := strings.ToLower(setting.Tidy(step.text)); text != "" {
			if err := step.read(text); err != nil {
				return c, s.blame(step.field, err)
			}
		}
	}
	if s.LogFile == "" && s.PSM2.DebugFile != "" {
		s.LogFile, s.origins[fieldLogFile] = s.PSM2.DebugFile, s.origins[fieldPSMDebugFile]
	}
	return c, nil
}

// readDevices gives each peer the first device that reaches it, as PSM2 does. The
// adapter reaches them all, so shm counts only if it comes first.
func (c *psmChoice) readDevices(text string) error {
	c.shm, c.verbs = false, false
	for _, word := range strings.FieldsFunc(text, func(r rune) bool { return !unicode.IsLetter(r) }) {
		switch word {
		case "self": // an endpoint can always reach itself
		case "shm", "shmem", "amsh":
			c.shm = c.shm || !c.verbs
		case "hfi", "ipath", "ips":
			c.verbs = true
		default:
			return fmt.Errorf("%q is not a device; choose from self, shm and hfi", word)
		}
	}
	if !c.shm && !c.verbs {
		return errors.New("it reaches no other process; add shm or hfi")
	}
	return nil
}

func (c *psmChoice) readMultirail(text string) error {
	mode, err := parsePSMNumber(text)
	c.maxPorts, c.nearOnly = psmMaxRails, mode == 2
	if mode == 0 {
		c.maxPorts = 1
	}
	return err
}

func (c *psmChoice) readMap(text string) error {
	if c.maxPorts != psmMaxRails {
		return nil // PSM2 reads it only with multirail on
	}
	for item := range strings.SplitSeq(text, ",") {
		unitText, portText, _ := strings.Cut(item, ":")
		unit, unitErr := strconv.ParseUint(strings.TrimSpace(unitText), 10, 16)
		port, portErr := strconv.ParseUint(strings.TrimSpace(portText), 10, 8)
		switch rail := (verbs.UnitPort{Unit: int(unit), Port: int(port)}); {
		case strings.TrimSpace(item) == "":
		case unitErr != nil || portErr != nil || port == 0:
			return fmt.Errorf("%q is not unit:port; units count from 0 and ports from 1, as in 0:1,1:1", item)
		case !slices.Contains(c.ports, rail):
			c.ports = append(c.ports, rail)
		}
	}
	c.maxPorts, c.nearOnly = 0, false // the map replaces discovery
	return nil
}

// checkMultiEP has nothing to set, since a process may always open several endpoints.
func checkMultiEP(text string) error {
	_, numberErr := parsePSMNumber(text)
	_, boolErr := setting.ParseBool(text)
	if numberErr != nil && boolErr != nil && text[0] != 'y' && text[0] != 'n' {
		return boolErr
	}
	return nil
}

func (s *settings) readTraceMask(text string) error {
	const infoBits = 0x1 | 0x100 | 0x400 // info, start and exit, environment
	mask, err := parsePSMNumber(text)
	switch {
	case err != nil || s.LogLevel != "" || mask == 0:
	case mask&^infoBits != 0:
		s.LogLevel = "debug"
	default:
		s.LogLevel = "info"
	}
	return err
}

// parsePSMNumber tries decimal and then hexadecimal, and never octal.
func parsePSMNumber(text string) (uint64, error) {
	n, err := strconv.ParseUint(text, 10, 64)
	if err != nil {
		n, err = strconv.ParseUint(strings.TrimPrefix(text, "0x"), 16, 64)
	}
	if err != nil {
		return 0, errors.New("not a number; write one in decimal, or in hexadecimal after 0x")
	}
	return n, nil
}
