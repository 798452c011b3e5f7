package chart

import (
	"encoding/xml"
	"math"
	"strconv"
	"strings"
	"testing"

	"github.com/stretchr/testify/assert"
	"github.com/stretchr/testify/require"
)

type drawing struct {
	Texts  []string `xml:"text"`
	Panels []struct {
		Texts []string `xml:"text"`
		Lines []struct {
			Colour string `xml:"stroke,attr"`
			Points string `xml:"points,attr"`
		} `xml:"polyline"`
	} `xml:"g"`
}

func draw(t *testing.T, c Chart) (d drawing) {
	t.Helper()
	require.NoError(t, xml.Unmarshal(c.SVG(), &d))
	return d
}

func TestPointsLieWhereTheAxesSay(t *testing.T) {
	d := draw(t, Chart{Panels: []Panel{
		{Title: "linear", Series: []Series{{"a", []Point{{4096, 100}, {4, 0}, {128, 50}}}}},
		{Title: "log", Log: true, Series: []Series{{"a", []Point{{4, 0.1}, {128, 10}, {4096, 1000}}}}},
	}})
	assert.Equal(t, "linear 0 20 40 60 80 100 4K 128 4 message size (bytes)", strings.Join(d.Panels[0].Texts, " "))
	assert.Equal(t, "log 0.1 1 10 100 1k 4K 128 4 message size (bytes)", strings.Join(d.Panels[1].Texts, " "))
	for _, panel := range d.Panels {
		assert.Equal(t, "17.7,250.0 165.0,125.0 312.3,0.0 ", panel.Lines[0].Points)
	}
}

func TestASeriesKeepsItsColourAndItsNameStaysText(t *testing.T) {
	const odd = `<b> & "c"`
	points := []Point{{8, 1}}
	d := draw(t, Chart{Title: "one\x00", Subtitle: "two", Panels: []Panel{
		{Series: []Series{{"a", points}, {odd, points}}},
		{Series: []Series{{odd, points}}},
	}})
	assert.Equal(t, []string{"one", "two", "a", odd}, d.Texts)
	assert.Equal(t, d.Panels[0].Lines[0].Colour, d.Panels[1].Lines[0].Colour)
	assert.NotEqual(t, d.Panels[0].Lines[0].Colour, d.Panels[0].Lines[1].Colour)
}

func TestAwkwardFiguresStayInsideThePlot(t *testing.T) {
	for _, points := range [][]Point{
		nil,
		{{0, 0}},
		{{8, 10}},
		{{8, 3}, {8, 3}},
		{{0, 1e-9}, {1 << 40, 1e12}},
		{{1, math.NaN()}, {2, math.Inf(1)}, {3, -1}, {4, 7}},
	} {
		c := Chart{Panels: []Panel{{Series: []Series{{"a", points}}}, {Log: true, Series: []Series{{"a", points}}}}}
		assert.NotRegexp(t, "NaN|Inf", string(c.SVG()))
		for _, panel := range draw(t, c).Panels {
			for point := range strings.FieldsSeq(panel.Lines[0].Points) {
				across, down, _ := strings.Cut(point, ",")
				x, _ := strconv.ParseFloat(across, 64)
				y, _ := strconv.ParseFloat(down, 64)
				assert.True(t, 0 <= x && x <= plotWidth && 0 <= y && y <= plotHeight, "%v has %s", points, point)
			}
		}
	}
}

func TestDenseSizesAreLabelledEvenly(t *testing.T) {
	var sizes []int
	for size := 1; size <= 16<<20; size *= 2 {
		sizes = append(sizes, size)
	}
	assert.Equal(t, []float64{16 << 20, 2 << 20, 256 << 10, 32 << 10, 4 << 10, 512, 64, 8, 1}, sizeScale(sizes).ticks)
	assert.Len(t, sizeScale([]int{8, 64, 512, 4 << 10, 16 << 10, 64 << 10, 256 << 10, 1 << 20}).ticks, 8, "the default sweep")
}
