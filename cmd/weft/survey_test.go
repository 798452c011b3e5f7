package main

import (
	"path/filepath"
	"strings"
	"testing"
	"time"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"

	"github.com/weft-fabric/weft/fabric"
)

func TestSurveyBadUsage(t *testing.T) {
	assertBadUsage(t, map[string]string{
		"survey --only fast":                        "the steps are info, ",
		"WEFT_KEY=secret survey --listen :65526":    "from 1 to 65525",
		"WEFT_KEY=secret survey --connect [::1]:00": "from 1 to 65525",
	})
}

func TestSurveyShowsRDMASettingsAndNoSecret(t *testing.T) {
	t.Setenv("WEFT_VERBS_TRAFFIC_CLASS", "0x68")
	t.Setenv("WEFT_KEY", "a secret")
	var out strings.Builder
	showRDMASettings(&out)
	assert.Contains(t, out.String(), `WEFT_VERBS_TRAFFIC_CLASS="0x68"`)
	assert.NotContains(t, out.String(), "KEY")
}

// meetSurveys joins a listener and a connector over loopback, each with its own steps.
func meetSurveys(t *testing.T, steps [2]string) (sides [2]*surveyPeer, errs [2]error) {
	t.Setenv("FI_TCP_IFACE", "lo")
	file := filepath.Join(t.TempDir(), "addr")
	done := make(chan struct{})
	go func() {
		defer close(done)
		sides[0], errs[0] = meetSurvey(t.Context(), &rendezvous{listen: file, wait: timeout}, "tcp", steps[0])
	}()
	sides[1], errs[1] = meetSurvey(t.Context(), &rendezvous{connect: file, wait: timeout}, "tcp", steps[1])
	<-done
	return sides, errs
}

func TestSurveysRefuseDifferentSteps(t *testing.T) {
	_, errs := meetSurveys(t, [2]string{"doctor", "doctor,conform"})
	for _, err := range errs {
		assert.ErrorContains(t, err, "the same --only")
	}
}

func TestSurveyStopsWaitingForASideThatLeft(t *testing.T) {
	sides, errs := meetSurveys(t, [2]string{"doctor,conform", "doctor,conform"})
	require.Equal(t, [2]error{}, errs)
	defer sides[1].close()
	first := make(chan error, 1)
	go func() {
		defer sides[0].close()
		first <- sides[0].await(t.Context(), "doctor")
	}()
	require.NoError(t, sides[1].await(t.Context(), "doctor"))
	require.NoError(t, <-first)
	assert.ErrorIs(t, sides[1].await(t.Context(), "conform"), fabric.ErrPeerClosed)
}

func TestLoneSurveyNamesTheFileThatItWasGiven(t *testing.T) {
	t.Setenv("FI_TCP_IFACE", "lo")
	file := filepath.Join(t.TempDir(), "addr")
	_, err := meetSurvey(t.Context(), &rendezvous{listen: file, wait: time.Millisecond}, "tcp", "doctor")
	assert.ErrorContains(t, err, `--connect "`+file+`"`)
	assert.NoFileExists(t, file)
}

func TestSurveyFailsIfOnlyTCPConnects(t *testing.T) {
	sides, errs := meetSurveys(t, [2]string{"rails", "rails"})
	require.Equal(t, [2]error{}, errs)
	for _, side := range sides {
		defer side.close()
		assert.NoError(t, side.checkPath("tcp", timeout))
		assert.ErrorContains(t, side.checkPath("verbs", 0), "no verbs path")
	}
}
