package main

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/weft-fabric/weft/fabric/fabrictest"
)

type conformReport struct {
	Seed      uint64           `json:"seed"`
	Providers []providerResult `json:"providers"`
}

type providerResult struct {
	Name      string       `json:"name"`
	Unchecked string       `json:"unchecked,omitempty"` // why
	Held      int          `json:"held"`
	Crossed   int          `json:"crossed"` // of those held
	Broken    int          `json:"broken"`
	Skipped   int          `json:"skipped"`
	Rules     []ruleResult `json:"rules,omitempty"`
}

type ruleResult struct {
	Rule      string  `json:"rule"`
	Statement string  `json:"statement"`
	Outcome   string  `json:"outcome"`
	Detail    string  `json:"detail,omitempty"`
	Crossed   bool    `json:"crossed"`
	Seconds   float64 `json:"seconds"`
}

// The outcomes of a rule.
const (
	ruleHeld    = "held"
	ruleBroken  = "broken"
	ruleSkipped = "skipped"
)

func (v *providerResult) add(result fabrictest.Result, took time.Duration) {
	rule := ruleResult{
		Rule: result.Rule, Statement: result.Statement, Outcome: ruleHeld, Crossed: result.Crossed,
		Seconds: float64(took.Milliseconds()) / 1000,
	}
	switch {
	case result.Err != nil:
		rule.Outcome, rule.Detail = ruleBroken, result.Err.Error()
		v.Broken++
	case result.Skipped != "":
		rule.Outcome, rule.Detail = ruleSkipped, result.Skipped
		v.Skipped++
	default:
		v.Held++
		if result.Crossed {
			v.Crossed++
		}
	}
	v.Rules = append(v.Rules, rule)
}

func (r conformReport) err() error {
	switch {
	case slices.ContainsFunc(r.Providers, func(v providerResult) bool { return v.Broken > 0 }):
		return errReported
	case !slices.ContainsFunc(r.Providers, func(v providerResult) bool { return v.Unchecked == "" }):
		return errors.New("no provider could be checked")
	}
	return nil
}

func (v providerResult) String() string {
	if v.Unchecked != "" {
		return printableLines(fmt.Sprintf("%-6s not checked: %s\n", v.Name, v.Unchecked))
	}
	var text strings.Builder
	var reasons []string
	skipped := map[string]int{}
	for _, rule := range v.Rules {
		switch rule.Outcome {
		case ruleBroken:
			text.WriteString(rule.Detail + "\n\n")
		case ruleSkipped:
			skipped[rule.Detail]++
			if skipped[rule.Detail] == 1 {
				reasons = append(reasons, rule.Detail)
			}
		}
	}
	word := "ok"
	if v.Broken > 0 {
		word = "FAILED"
	}
	fmt.Fprintf(&text, "%-6s %s: %d held (%d between the processes), %d broken, %d skipped\n", v.Name, word, v.Held, v.Crossed, v.Broken, v.Skipped)
	for _, reason := range reasons {
		fmt.Fprintf(&text, "%9d skipped: %s\n", skipped[reason], reason)
	}
	return printableLines(text.String())
}
