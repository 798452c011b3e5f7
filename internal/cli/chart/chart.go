// Package chart draws figures against message size, as SVG.
//
// A [Chart] is a row of panels that share a size axis and a legend. A series keeps
// its colour and marker in every panel that has one of its name.
package chart

import (
	"bytes"
	"fmt"
	"html"
	"math"
	"slices"
	"strings"
	"unicode"

	"github.com/weft-fabric/weft/internal/setting/bytesize"
)

// A Chart is one picture.
type Chart struct {
	Title, Subtitle string
	Panels          []Panel
}

// A Panel plots one quantity.
type Panel struct {
	Title  string // with the unit
	Log    bool   // the values span orders of magnitude; otherwise the axis starts at zero
	Series []Series
}

// A Series is one line.
type Series struct {
	Name   string
	Points []Point // in any order
}

// A Point is one figure. One that the axis cannot show, such as NaN, is left out.
type Point struct {
	Size  int
	Value float64
}

// The layout, in pixels.
const (
	margin                   = 24
	axisWidth                = 44
	plotWidth, plotHeight    = 330, 250
	panelWidth               = axisWidth + plotWidth + margin
	headHeight, legendHeight = 96, 26
	footHeight               = 58
	charWidth                = 7.5 // generous, for 12-pixel text in any sans-serif font

	ink, faint, grid = "#1f2328", "#59636e", "#e3e6ea"
)

// Okabe and Ito's colours, which colour-blind readers can tell apart. The markers
// do the same in grey, and their number differs so that pairs seldom repeat.
var (
	colours = []string{"#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#56b4e9"}
	markers = []string{
		"m-3.5 0a3.5 3.5 0 1 0 7 0a3.5 3.5 0 1 0-7 0z", "m-3-3h6v6h-6z", "m0-4.5l4.5 7.5h-9z", "m0-4.5l4.5 4.5-4.5 4.5-4.5-4.5z", "m0 4.5l4.5-7.5h-9z",
	}
)

type canvas struct {
	bytes.Buffer
	names []string // of the series, in order of first use
	sizes scale
}

// SVG returns a document that stands alone.
func (c Chart) SVG() []byte {
	var out canvas
	var sizes []int
	for _, panel := range c.Panels {
		for _, series := range panel.Series {
			if !slices.Contains(out.names, series.Name) {
				out.names = append(out.names, series.Name)
			}
			for _, point := range series.Points {
				sizes = append(sizes, point.Size)
			}
		}
	}
	out.sizes = sizeScale(sizes)
	top, legendWidth := float64(headHeight), 0.0
	if len(out.names) > 1 {
		top += legendHeight
		for _, name := range out.names {
			legendWidth += entryWidth(name)
		}
	}
	width := margin + max(float64(len(c.Panels)*panelWidth), margin+max(legendWidth, 1.5*textWidth(c.Title), textWidth(c.Subtitle)))

	fmt.Fprintf(&out, `<svg xmlns="http://www.w3.org/2000/svg" width="%.0f" height="%.0f" viewBox="0 0 %.0[1]f %.0[2]f" font-family="sans-serif" font-size="12" role="img">`+"\n",
		width, top+plotHeight+footHeight)
	fmt.Fprintf(&out, "<title>%s</title>\n<rect width=\"100%%\" height=\"100%%\" fill=\"white\"/>\n", escape(c.Title))
	out.text(margin, 32, ink, `font-size="17" font-weight="bold"`, c.Title)
	out.text(margin, 52, faint, "", c.Subtitle)
	if len(out.names) > 1 {
		out.legend(76)
	}
	for i, panel := range c.Panels {
		fmt.Fprintf(&out, "<g transform=\"translate(%d %.0f)\">\n", margin+axisWidth+i*panelWidth, top)
		out.panel(panel)
		out.WriteString("</g>\n")
	}
	out.WriteString("</svg>\n")
	return out.Bytes()
}

func textWidth(text string) float64  { return charWidth * float64(len([]rune(text))) }
func entryWidth(name string) float64 { return 44 + textWidth(name) }

func (c *canvas) legend(y float64) {
	x := float64(margin)
	for _, name := range c.names {
		c.line(x, y, x+24, y, c.colourOf(name), 2)
		c.marker(x+12, y, name, name)
		c.text(x+30, y+4, ink, "", name)
		x += entryWidth(name)
	}
}

// panel draws with the origin at the plot's top left corner.
func (c *canvas) panel(p Panel) {
	var values []float64
	for _, series := range p.Series {
		for _, point := range p.drawable(series) {
			values = append(values, point.Value)
		}
	}
	vertical := linearScale(values)
	if p.Log {
		vertical = logScale(values)
	}
	x := func(size float64) float64 { return c.sizes.place(size) * plotWidth }
	y := func(value float64) float64 { return (1 - vertical.place(value)) * plotHeight }

	c.text(-axisWidth, -16, ink, `font-size="13" font-weight="bold"`, p.Title)
	for _, tick := range vertical.ticks {
		c.line(0, y(tick), plotWidth, y(tick), grid, 1)
		c.text(-8, y(tick)+4, faint, `text-anchor="end"`, short(tick))
	}
	c.line(0, plotHeight, plotWidth, plotHeight, faint, 1)
	for _, tick := range c.sizes.ticks {
		c.line(x(tick), plotHeight, x(tick), plotHeight+4, faint, 1)
		c.text(x(tick), plotHeight+18, faint, `text-anchor="middle"`, sizeLabel(int(tick)))
	}
	c.text(plotWidth/2, plotHeight+38, faint, `text-anchor="middle"`, "message size (bytes)")

	// The first series is the subject, so it goes on top.
	for _, series := range slices.Backward(p.Series) {
		points := p.drawable(series)
		fmt.Fprintf(c, `<polyline fill="none" stroke="%s" stroke-width="2" stroke-linejoin="round" points="`, c.colourOf(series.Name))
		for _, point := range points {
			fmt.Fprintf(c, "%.1f,%.1f ", x(float64(point.Size)), y(point.Value))
		}
		c.WriteString("\"/>\n")
		for _, point := range points {
			c.marker(x(float64(point.Size)), y(point.Value), series.Name,
				fmt.Sprintf("%s, %s: %s", series.Name, bytesize.Format(point.Size), short(point.Value)))
		}
	}
}

func (p Panel) drawable(series Series) []Point {
	points := slices.DeleteFunc(slices.Clone(series.Points), func(point Point) bool {
		return math.IsNaN(point.Value) || math.IsInf(point.Value, 0) || point.Value < 0 || p.Log && point.Value == 0
	})
	slices.SortStableFunc(points, func(a, b Point) int { return a.Size - b.Size })
	return points
}

func (c *canvas) colourOf(name string) string {
	return colours[slices.Index(c.names, name)%len(colours)]
}

func (c *canvas) marker(x, y float64, name, tip string) {
	fmt.Fprintf(c, "<path d=\"M%.1f %.1f%s\" fill=\"%s\"><title>%s</title></path>\n",
		x, y, markers[slices.Index(c.names, name)%len(markers)], c.colourOf(name), escape(tip))
}

func (c *canvas) line(x1, y1, x2, y2 float64, colour string, width int) {
	fmt.Fprintf(c, "<path d=\"M%.1f %.1fL%.1f %.1f\" stroke=\"%s\" stroke-width=\"%d\"/>\n", x1, y1, x2, y2, colour, width)
}

func (c *canvas) text(x, y float64, colour, attributes, text string) {
	fmt.Fprintf(c, "<text x=\"%.1f\" y=\"%.1f\" fill=\"%s\" %s>%s</text>\n", x, y, colour, attributes, escape(text))
}

// escape also drops control characters, which XML cannot hold in any form.
func escape(text string) string {
	return html.EscapeString(strings.Map(func(r rune) rune {
		if unicode.IsGraphic(r) {
			return r
		}
		return -1
	}, text))
}
