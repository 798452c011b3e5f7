package job

import "context"

// A Group is a set of ranks.
type Group struct{ session *session }

func newWorld(_ context.Context, s *session) (*Group, error) { return &Group{s}, nil }
