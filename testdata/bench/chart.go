package main

import (
	"fmt"
	"html"
	"math"
	"strings"
)

// A panel of the chart has a bar for each of its rows, on a scale of its own.
type panel struct {
	heading, title string
	format         func(float64) string
	rows           []*row
}

func (s *results) panels() []panel {
	legacy := where(s.rows, func(r *row) bool { return !r.modernClient && !r.modernServer })
	panels := []panel{
		{"Round trips to a legacy server's tool list, on HTTP/2 (fewer is better)", tripTitle(toolListTrips, http2Remote), tenths, legacy},
		{"Milliseconds until three servers have listed their tools (fewer is better)", listWait, number, legacy},
		{"Megabytes for six windows with eight servers (fewer is better)", windowsMemory, number, legacy},
	}
	for _, d := range directions {
		rows := where(legacy, func(r *row) bool { return r.direction == d && notOption(r) && !r.noBridge() })
		panels = append(panels, panel{d.title() + ": calls a second with 32 callers (more is better)", callsPerSecond, number, rows})
	}
	return panels
}

// chart draws the leading figures as SVG.
func (s *results) chart() string {
	const width, labelWidth, barWidth, lineHeight = 720, 220, 430, 22
	var body strings.Builder
	y := 0
	for _, p := range s.panels() {
		rows := where(p.rows, func(r *row) bool { return !math.IsNaN(s.get(r, p.title)) })
		if len(rows) == 0 {
			continue
		}
		y += lineHeight * 3 / 2
		fmt.Fprintf(&body, `<text x="12" y="%d" font-weight="bold">%s</text>`+"\n", y, html.EscapeString(p.heading))
		most := math.SmallestNonzeroFloat64
		for _, r := range rows {
			most = max(most, s.get(r, p.title))
		}
		for _, r := range rows {
			y += lineHeight
			value, colour := s.get(r, p.title), "#8c959f"
			if r.isOurs() {
				colour = "#0969da"
			}
			length := barWidth * value / most
			fmt.Fprintf(&body, `<text x="%d" y="%d" text-anchor="end">%s</text><rect x="%d" y="%d" width="%.1f" height="16" fill="%s"/><text x="%.1f" y="%d">%s</text>`+"\n",
				labelWidth-8, y, html.EscapeString(r.label()), labelWidth, y-13, length, colour, labelWidth+length+6, y, p.format(value))
		}
	}
	return fmt.Sprintf(`<svg xmlns="http://www.w3.org/2000/svg" width="%d" height="%d" font-family="sans-serif" font-size="13" fill="#1f2328">`+
		"\n"+`<rect width="100%%" height="100%%" fill="#fff"/>`+"\n%s</svg>\n", width, y+lineHeight, body.String())
}
