package main

// A strip is some rows of the plate, numbered from 1, inside a border one cell wide. The
// border is a neighbour's edge where there is one, and otherwise stays cold.
type strip struct {
	rows, width int
	now, next   []float64
}

// newStrip holds the plate's rows from first up to end, unevenly heated.
func newStrip(side, first, end int) *strip {
	s := &strip{rows: end - first, width: side + 2}
	s.now, s.next = make([]float64, (s.rows+2)*s.width), make([]float64, (s.rows+2)*s.width)
	for row := 1; row <= s.rows; row++ {
		for column := 1; column <= side; column++ {
			s.row(row)[column] = float64((first + row) * column % 101)
		}
	}
	return s
}

func (s *strip) row(i int) []float64 { return s.now[i*s.width : (i+1)*s.width] }

// relax works out the next step for rows first to last: each cell becomes the mean of
// the four around it.
func (s *strip) relax(first, last int) {
	for row := first; row <= last; row++ {
		above, here, below, next := s.row(row-1), s.row(row), s.row(row+1), s.next[row*s.width:]
		for column := 1; column < s.width-1; column++ {
			next[column] = (above[column] + below[column] + here[column-1] + here[column+1]) / 4
		}
	}
}

func (s *strip) advance() { s.now, s.next = s.next, s.now }
