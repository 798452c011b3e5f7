package main

const (
	samples, layers, width = 240, 4, 16

	// one is 1.0 in fixed point. Sums of integers do not depend on how the samples are shared
	// out, so any number of ranks gets exactly the serial result.
	one = 1 << 16
)

// A model is its weights, layer by layer, and then the number of steps taken.
type model [layers*width + 1]int64

func (m *model) step() int64 { return m[layers*width] }

// feature is 1 or -1, by a hash of its place.
func feature(sample, i int) int64 {
	place := uint64(sample*layers*width + i + 1)
	return int64(place*place*0x9e3779b97f4a7c15>>63)*2 - 1
}

// residual is the model's error on a sample. The true value of weight i is i%7.
func (m *model) residual(sample int) (sum int64) {
	for i := range layers * width {
		sum += (m[i] - int64(i%7)*one) * feature(sample, i)
	}
	return sum
}

// gradient adds one layer's gradient, over the samples from first up to end, to sum.
func (m *model) gradient(layer, first, end int, sum *[width]int64) {
	for sample := first; sample < end; sample++ {
		residual := m.residual(sample)
		for i := range sum {
			sum[i] += residual * feature(sample, layer*width+i)
		}
	}
}

func (m *model) update(gradient *[layers][width]int64) {
	for i := range layers * width {
		m[i] -= gradient[i/width][i%width] / (4 * samples)
	}
	m[layers*width]++
}

// loss is the sum of the squared errors.
func (m *model) loss() (sum int64) {
	for sample := range samples {
		sum += m.residual(sample) * m.residual(sample) / one
	}
	return sum / one
}

func trainSerially() (m model) {
	for range steps {
		var gradient [layers][width]int64
		for layer := range layers {
			m.gradient(layer, 0, samples, &gradient[layer])
		}
		m.update(&gradient)
	}
	return m
}
