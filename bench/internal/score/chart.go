package score

import (
	"io"
	"slices"

	"gonum.org/v1/plot"
	"gonum.org/v1/plot/font"
	"gonum.org/v1/plot/plotter"
	"gonum.org/v1/plot/plotutil"
	"gonum.org/v1/plot/vg"
	"gonum.org/v1/plot/vg/draw"
	"gonum.org/v1/plot/vg/vgimg"
)

const (
	chartColumns = 3
	panelWidth   = 11 * vg.Centimeter
	panelHeight  = 3.6 * vg.Centimeter
	padding      = 5 * vg.Millimeter
)

// Chart writes a PNG with a panel for each measure marked for it: a bar for
// each contender's figure, and a dot for each of its samples.
func (s *Sheet) Chart(w io.Writer) error {
	plot.DefaultFont = font.Font{Typeface: "Liberation", Variant: "Sans"}
	plotter.DefaultFont = plot.DefaultFont
	rows := slices.DeleteFunc(slices.Clone(s.Rows), func(r *Row) bool { return !r.Chart })
	tiles := draw.Tiles{
		Cols: max(1, min(chartColumns, len(rows))), Rows: max(1, (len(rows)+chartColumns-1)/chartColumns),
		PadX: padding, PadY: padding, PadTop: padding, PadBottom: padding, PadLeft: padding, PadRight: padding,
	}
	image := vgimg.New(vg.Length(tiles.Cols)*panelWidth, vg.Length(tiles.Rows)*(panelHeight+padding)+padding)
	for i, r := range rows {
		p, err := s.panel(r)
		if err != nil {
			return err
		}
		p.Draw(tiles.At(draw.New(image), i%tiles.Cols, i/tiles.Cols))
	}
	_, err := vgimg.PngCanvas{Canvas: image}.WriteTo(w)
	return err
}

func (s *Sheet) panel(r *Row) (*plot.Plot, error) {
	p := plot.New()
	p.Title.Text = r.Scenario + ": " + r.label()
	contenders := s.present(r)
	slices.Reverse(contenders) // The axis runs upwards.
	var names []string
	for y, c := range contenders {
		value, _ := r.Value(c)
		names = append(names, c+"  "+number(value))
		bar, err := plotter.NewBarChart(plotter.Values{value}, 4*vg.Millimeter)
		if err != nil {
			return nil, err
		}
		bar.Horizontal, bar.XMin, bar.LineStyle.Width = true, float64(y), 0
		bar.Color = plotutil.Color(slices.Index(s.Contenders, c) + 1)

		var points plotter.XYs
		for _, v := range r.Samples[c] {
			points = append(points, plotter.XY{X: v, Y: float64(y)})
		}
		dots, err := plotter.NewScatter(points)
		if err != nil {
			return nil, err
		}
		dots.Shape, dots.Radius = draw.CircleGlyph{}, 1.5
		p.Add(bar, dots)
	}
	p.NominalY(names...)
	p.X.Min, p.Y.Min, p.Y.Max = 0, -0.5, float64(len(names))-0.5
	p.X.Tick.Marker = plot.TickerFunc(func(lo, hi float64) []plot.Tick {
		ticks := plot.DefaultTicks{}.Ticks(lo, hi)
		for i, t := range ticks {
			if !t.IsMinor() {
				ticks[i].Label = number(t.Value)
			}
		}
		return ticks
	})
	return p, nil
}
