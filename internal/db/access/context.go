package access

import "context"

type contextKey struct{}

// With returns a context whose work is done for a client.
func With(ctx context.Context, g Grant) context.Context {
	return context.WithValue(ctx, contextKey{}, g)
}

// From returns that client's grant, or the server's own if there is none.
func From(ctx context.Context) Grant {
	g, _ := ctx.Value(contextKey{}).(Grant)
	return g
}
