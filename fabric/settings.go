package fabric

import (
	"errors"
	"fmt"
	"os"
	"strings"

	"github.com/weft-fabric/weft/internal/handshake"
	"github.com/weft-fabric/weft/internal/setting"
)

// A Setting describes a field of [Config] that the environment can set.
type Setting struct {
	Field     string
	Variables []string // the first that is set counts
	Type      string
	Default   string
	Help      string
	SetBy     string // the variable that sets it now, if any
	Value     string // that variable's value; a key's is hidden
}

// Settings describes every setting, with its value in the environment.
func Settings() []Setting {
	described := make([]Setting, len(settingTable))
	for i, row := range settingTable {
		described[i] = Setting(row.Describe(os.Getenv))
	}
	return described
}

// settings is a Config that is complete and makes sense.
type settings struct {
	Config
	origins setting.Origins
}

// resolve fills config from the environment and the defaults.
func resolve(config Config, getenv func(string) string) (*settings, error) {
	origins, err := settingTable.Fill(&config, getenv)
	if err != nil {
		return nil, err
	}
	s := &settings{config, origins}
	return s, s.reconcile()
}

// reconcile settles the values that depend on one another.
func (s *settings) reconcile() error {
	const firstUnprivilegedPort = 1024

	s.Key, s.OldKey = strings.TrimSpace(s.Key), strings.TrimSpace(s.OldKey) // as read from a file
	s.Linger = min(s.Linger, s.PeerTimeout)
	if s.TCPPortLow == 0 && s.TCPPortHigh != 0 {
		s.TCPPortLow = firstUnprivilegedPort
	}
	switch {
	case s.Listen != "" && s.Key == "":
		return s.blame(fieldListen, errors.New("a well-known port needs a key; set WEFT_KEY or Config.Key to a secret that the peers share"))
	case s.OldKey != "" && s.Key == "":
		return errors.New("WEFT_OLD_KEY or Config.OldKey is set with no key; put the new one in WEFT_KEY or Config.Key")
	case s.TCPPortLow != 0 && s.TCPPortHigh == 0:
		return s.blame(fieldTCPPortLow, errors.New("the range has no end; set FI_TCP_PORT_HIGH_RANGE or Config.TCPPortHigh too"))
	case s.TCPPortLow > s.TCPPortHigh:
		return s.blame(fieldTCPPortHigh, fmt.Errorf("below the lowest port, %d; raise it, or lower FI_TCP_PORT_LOW_RANGE or Config.TCPPortLow", s.TCPPortLow))
	}
	return nil
}

func parseEncrypt(mode string) (handshake.Policy, error) {
	on, err := setting.ParseBool(setting.Tidy(mode))
	switch mode := strings.ToLower(setting.Tidy(mode)); {
	case mode == "require" || mode == "required":
		return handshake.Require, nil
	case err != nil:
		return 0, errors.New("not a mode; use on, off or require")
	case on:
		return handshake.On, nil
	}
	return handshake.Off, nil
}

func (s *settings) policy() handshake.Policy {
	policy, _ := parseEncrypt(s.Encrypt) // it has been checked
	return policy
}

// source names the variable or the field of Config that gave a value.
func (s *settings) source(field string) string { return s.origins[field].Source }

func (s *settings) blame(field string, err error) error { return s.origins.Blame(field, err) }
